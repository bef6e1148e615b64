"""What was lately computed from images, within a budget of bytes."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from vqaprobe_core.arrays import Floats


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Value = TypeVar("Value")
Array = TypeVar("Array", bound=_Sized)

_ENTRY_BYTES = 1000  # a key and its bookkeeping, which outweigh a tiny model's arrays


class Recent(Generic[Value]):
    def __init__(self, budget: int, renews: bool = True) -> None:
        """With `renews`, using an entry makes it the newest."""
        self._renews = renews
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._bytes_left = budget
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if key not in self._entries:
                return None
            if self._renews:
                self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: Value, size: int) -> None:
        with self._lock:
            self._bytes_left += self._entries.pop(key, (value, 0))[1] - size - _ENTRY_BYTES
            self._entries[key] = value, size + _ENTRY_BYTES
            while self._bytes_left < 0:
                self._bytes_left += self._entries.popitem(last=False)[1][1]


class ByImage(Generic[Array]):
    """An image is known by its place in memory, which is the same in every request for a stored or cached one."""

    def __init__(self, budget: int) -> None:
        # Entries that were made together may be views of one array, which is freed only if they leave together.
        self._recent: Recent[tuple[weakref.ref[np.ndarray], Array]] = Recent(budget, renews=False)

    def of(
        self, images: Sequence[Floats], make: Callable[[list[Floats]], Sequence[Array]], kind: str = ""
    ) -> list[Array]:
        """`make` is called at most once, for the images that have no entry of that kind."""
        keys, found = [(kind, place_of(image)) for image in images], {}
        for key, image in zip(keys, images, strict=True):
            # Once an image is freed, another can take its place.
            if (entry := self._recent.get(key)) and entry[0]() is _owner(image):
                found[key] = entry[1]
        if missing := {key: image for key, image in zip(keys, images, strict=True) if key not in found}:
            for (key, image), made in zip(missing.items(), make(list(missing.values())), strict=True):
                if is_lasting(image):
                    self._recent.put(key, (weakref.ref(_owner(image)), made), made.nbytes)
                found[key] = made
        return [found[key] for key in keys]


def place_of(image: Floats) -> tuple[int, int]:
    return image.ctypes.data, len(image)


def is_lasting(image: Floats) -> bool:
    """False for features that came in a request's bytes."""
    return not isinstance(_owner(image).base, bytes)


def _owner(image: np.ndarray) -> np.ndarray:
    return image.base if isinstance(image.base, np.ndarray) else image
