"""Choosing how an image id reaches the server: as it is, as a file's bytes, or as features."""

from vqaprobe.items import ImageId, ImageInput
from vqaprobe_core.errors import NotFoundError, VqaProbeError
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_core.store import Extractor, ImageStore
from vqaprobe_proto import probe_pb2 as wire


def model_named(info: wire.InfoResponse, name: str) -> wire.ModelInfo:
    for model in info.models:
        if model.name == name:
            return model
    raise NotFoundError(f"unknown model {name!r}: the server has {', '.join(m.name for m in info.models)}")


class ImageSource:
    """`images` is a store or folder on this machine, or None to leave the ids to the server."""

    def __init__(self, images: ImageStore | PhotoFolder | None, model: wire.ModelInfo) -> None:
        theirs = model.extractor
        extractor = Extractor(theirs.name, theirs.fingerprint, theirs.feature_size, theirs.image_size or None)
        if isinstance(images, ImageStore) and (mismatch := images.mismatch(model.name, extractor)):
            raise VqaProbeError(mismatch)
        self._images = images
        self._served = isinstance(images, ImageStore) and images.id in model.stores

    def image(self, image_id: str | int) -> ImageInput:
        if self._images is None:
            return ImageId(image_id)
        position = self._images.index.position(str(image_id))
        if isinstance(self._images, PhotoFolder):
            return self._images.file(position)
        return ImageId(image_id, self._images.id) if self._served else self._images.regions(position).features
