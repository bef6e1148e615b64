"""From a request's images (ids, encoded bytes or raw features) to regions."""

import hashlib
import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np

from vqaprobe_core.arrays import Pixels
from vqaprobe_core.errors import NotFoundError, VqaProbeError
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_core.store import ImageStore, Regions
from vqaprobe_proto import probe_pb2 as wire
from vqaprobe_server.callers import Caller
from vqaprobe_server.limits import LIMITS
from vqaprobe_server.recent import Recent
from vqaprobe_server.served_model import ServedModel

_DECODERS = min(os.cpu_count() or 1, 8)
_LARGE_PIXELS = 8_000_000  # past this, one at a time: a small file can take a gigabyte to decode
_CACHE_BYTES = 256 << 20
_SENT_QUALITY = 95
_LARGEST_FEATURE = 1e9  # far above any extractor's, and far below where float32 overflows


@dataclass(frozen=True)
class _Photo:
    key: bytes
    pixels: Pixels


class ImageResolver:
    def __init__(self, sources: Sequence[ImageStore | PhotoFolder]) -> None:
        self._sources = sources
        self._recent: Recent[Regions] = Recent(_CACHE_BYTES)  # by extractor and content
        self._decoding, self._decoding_large = threading.Semaphore(_DECODERS), threading.Semaphore(1)

    def store_ids(self, model: ServedModel) -> list[str]:
        return [s.id for s in self._sources if isinstance(s, ImageStore) and not _mismatch(s, model)]

    def resolve(
        self, model: ServedModel, images: Sequence[wire.Image], wanted: Iterable[int], caller: Caller
    ) -> dict[int, Regions | VqaProbeError]:
        resolved: dict[int, Regions | VqaProbeError] = {}
        photos: dict[int, _Photo] = {}

        def extract_photos() -> None:
            extracted = model.extract(np.stack([photo.pixels for photo in photos.values()]), caller)
            for (index, photo), regions in zip(photos.items(), extracted, strict=True):
                self._recent.put(photo.key, regions, regions.features.nbytes)
                resolved[index] = regions
            photos.clear()

        for index in wanted:
            if caller.gone.cancelled():
                raise CancelledError
            try:
                name = images[index].name[:200] or images[index].id[:200] or f"number {index}"
                image = self._read(model, images[index], name)
                if isinstance(image, Regions):
                    _require_region_count(model, image, name)
            except VqaProbeError as error:
                resolved[index] = error
                continue
            if isinstance(image, Regions):
                resolved[index] = image
            else:
                photos[index] = image
            if len(photos) >= model.extract_batch:
                extract_photos()
        if photos:
            extract_photos()
        return resolved

    def _read(self, model: ServedModel, image: wire.Image, name: str) -> Regions | _Photo:
        match image.WhichOneof("source"):
            case "id":
                return self._stored(model, image.id[:1000], image.store)
            case "encoded":
                return self._photo(model, image.encoded, name)
            case "features":
                return _raw(model, image.features, name)
        raise VqaProbeError(f"image {name} has no id, bytes or features")

    def _stored(self, model: ServedModel, image_id: str, store_id: str) -> Regions | _Photo:
        sources = [s for s in self._sources if not store_id or (isinstance(s, ImageStore) and s.id == store_id)]
        holders = [source for source in sources if image_id in source.index]
        usable = [source for source in holders if not _mismatch(source, model)]
        if not holders:
            places = " or ".join(source.index.place for source in sources)
            raise NotFoundError(f"image {image_id!r} is not in {places or 'any store that the server has'}")
        if not usable:
            raise VqaProbeError(_mismatch(holders[0], model))
        if len(usable) > 1:
            raise VqaProbeError(f"image {image_id!r} is in both {usable[0].index.place} and {usable[1].index.place}")
        position = usable[0].index.position(image_id)
        if isinstance(usable[0], ImageStore):
            return usable[0].regions(position)
        name = usable[0].index.names[position]
        try:
            return self._photo(model, usable[0].file(position).read_bytes(), name)
        except OSError as error:
            raise NotFoundError(f"cannot read image {name}: {error.strerror}") from None

    def _photo(self, model: ServedModel, encoded: bytes, name: str) -> Regions | _Photo:
        extractor = model.manifest.extractor
        if "photographs" not in model.manifest.capabilities or not extractor.image_size:
            raise VqaProbeError(f"model {model.name!r} takes features from {extractor}, not photographs")
        key = extractor.fingerprint.encode() + hashlib.sha256(encoded).digest()
        size = extractor.image_size
        if regions := self._recent.get(key):
            return regions
        # Imported here, since stored features need no Pillow.
        from vqaprobe_core.photos import decoded_pixels, open_photo, square_pixels, thumbnail

        draft = size if model.layout.drafts_photos else None
        with self._decoding_large if decoded_pixels(encoded, name, draft) > _LARGE_PIXELS else self._decoding:
            photo = open_photo(encoded, name, draft)
            if not model.manifest.endpoint:
                return _Photo(key, square_pixels(photo, size))
            # Encoded afresh, since engines differ over EXIF turns, CMYK and alpha.
            regions = Regions(np.frombuffer(thumbnail(photo, size, _SENT_QUALITY), np.uint8)[None])  # type: ignore[arg-type]
        self._recent.put(key, regions, regions.features.nbytes)
        return regions


def _mismatch(source: ImageStore | PhotoFolder, model: ServedModel) -> str | None:
    return source.mismatch(model.name, model.manifest.extractor) if isinstance(source, ImageStore) else None


def _require_region_count(model: ServedModel, image: Regions, name: str) -> None:
    if (wanted := model.manifest.sizes.get("regions")) not in (None, len(image.features)):
        raise VqaProbeError(f"image {name} has {len(image.features)} regions, but model {model.name!r} takes {wanted}")


def _raw(model: ServedModel, features: wire.Features, name: str) -> Regions:
    regions, size, values = features.regions, model.manifest.extractor.feature_size, features.values
    LIMITS.require("regions", regions, f"image {name}")
    if model.manifest.endpoint:
        raise VqaProbeError(f"model {model.name!r} takes photographs, not features")
    if features.feature_size != size or not regions:
        raise VqaProbeError(
            f"image {name} has {regions} regions of {features.feature_size} features, "
            f"but model {model.name!r} takes one or more regions of {size}"
        )
    if len(values) != 4 * regions * size:
        raise VqaProbeError(f"image {name} has {len(values):,} bytes of features, not {4 * regions * size:,}")
    array = np.frombuffer(values, "<f4").reshape(regions, size)
    if not -_LARGEST_FEATURE < array.min() <= array.max() < _LARGEST_FEATURE:
        raise VqaProbeError(f"image {name} has features that are NaN or beyond ±{_LARGEST_FEATURE:g}")
    return Regions(array)
