"""Packing items into requests that carry each image once."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from vqaprobe.items import ImageId, ImageInput, Item
from vqaprobe_core.errors import LimitError, NotFoundError, VqaProbeError
from vqaprobe_proto import probe_pb2 as wire

# Enough to fill tiles, and well within the server's limits.
_ITEMS, _IMAGES, _BYTES, _OTHER_IMAGES = 512, 128, 24 << 20, 50_000
_IMAGE_BYTES = 96 << 20  # with a full batch, this still fits a message


class Batch:
    def __init__(self) -> None:
        self.items: list[Item] = []
        self.images: list[ImageInput] = []
        self.errors: dict[int, VqaProbeError] = {}  # items that never leave this machine
        self.sent: list[int] = []  # each sent item's position in `items`
        self._sent_images: list[list[int]] = []
        self._messages: list[wire.Image] = []
        self._positions: dict[object, int] = {}
        self._bytes = self._other_images = 0

    def has_room_for(self, item: Item) -> bool:
        if len(self.items) >= _ITEMS or self._other_images >= _OTHER_IMAGES:
            return False
        new = sum(_key(image) not in self._positions for image in (item.image, *item.other_images))
        return not new or not self.items or (len(self.images) + new <= _IMAGES and self._bytes < _BYTES)

    def add(self, item: Item) -> None:
        if isinstance(item.other_images, str | bytes) or isinstance(item.answers, str):
            raise TypeError("other_images and answers are lists")
        try:
            item.question.encode()
            self._sent_images.append([self._position(image) for image in (item.image, *item.other_images)])
            self.sent.append(len(self.items))
            self._other_images += len(item.other_images)
        except UnicodeEncodeError:
            self.errors[len(self.items)] = VqaProbeError("the question or its image id is not valid Unicode")
        except VqaProbeError as error:
            self.errors[len(self.items)] = error
        self.items.append(item)

    def probe_request(self, model: str, probes: Sequence[str], top_k: int) -> wire.ProbeRequest:
        items = (
            wire.ProbeItem(question=self.items[position].question, image=images[0], other_images=images[1:])
            for position, images in zip(self.sent, self._sent_images, strict=True)
        )
        probes = [probes] if isinstance(probes, str) else probes
        return wire.ProbeRequest(model=model, images=self._take_images(), items=items, probes=probes, top_k=top_k)

    def sensitivity_request(self, model: str, top_k: int, on_logits: bool) -> wire.SensitivityRequest:
        items = (
            wire.SensitivityItem(question=item.question, image=images[0], answers=item.answers)
            for item, images in zip(map(self.items.__getitem__, self.sent), self._sent_images, strict=True)
        )
        return wire.SensitivityRequest(
            model=model, images=self._take_images(), items=items, top_k=top_k, on_logits=on_logits
        )

    def _take_images(self) -> list[wire.Image]:
        """A batch outlives its request, and should not keep the bytes."""
        messages, self._messages = self._messages, []
        return messages

    def _position(self, image: ImageInput) -> int:
        key = _key(image)
        if key not in self._positions:
            message = _message(image)
            self._bytes += message.ByteSize()
            self._positions[key] = len(self.images)
            self._messages.append(message)
            self.images.append(image)
        return self._positions[key]


def batches(items: Iterable[Item]) -> Iterator[Batch]:
    batch = Batch()
    for item in items:
        if not batch.has_room_for(item):
            yield batch
            batch = Batch()
        batch.add(item)
    if batch.items:
        yield batch


def batch_of(item: Item) -> Batch:
    return next(batches([item]))


def _key(image: ImageInput) -> object:
    if not isinstance(image, np.ndarray):
        return image
    # A store's views are known by their address, but a caller may refill one buffer for every item.
    content = hashlib.sha256(image.tobytes()).digest() if image.flags.writeable else image.ctypes.data
    return content, image.shape, image.strides, image.dtype


def _message(image: ImageInput) -> wire.Image:
    if isinstance(image, ImageId):
        return wire.Image(id=str(image.id), store=image.store)
    if isinstance(image, np.ndarray):
        if image.ndim != 2:
            raise VqaProbeError(f"features must be an array [regions, feature size], not of shape {image.shape}")
        _require_sendable(4 * image.size, "the array of features")
        values = image.astype("<f4", copy=False).tobytes()
        return wire.Image(features=wire.Features(regions=image.shape[0], feature_size=image.shape[1], values=values))
    if isinstance(image, bytes):
        _require_sendable(len(image), "the encoded image")
        return wire.Image(encoded=image)
    if not isinstance(image, str | os.PathLike):
        raise TypeError(f"an image is a path, bytes, an array or an ImageId, not {type(image).__name__}")
    path = Path(image)
    try:
        _require_sendable(path.stat().st_size, f"image {path}")
        return wire.Image(encoded=path.read_bytes(), name=os.fsencode(path.name).decode(errors="replace"))
    except OSError as error:
        raise NotFoundError(f"cannot read image {path}: {error.strerror}") from None


def _require_sendable(size: int, subject: str) -> None:
    if size > _IMAGE_BYTES:
        raise LimitError(f"{subject} has {size:,} bytes, and the limit is {_IMAGE_BYTES:,}")
