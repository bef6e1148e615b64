"""Large arrays in memory that is used over and over: fresh pages cost more than the copy into them."""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from vqaprobe_core.arrays import Floats
from vqaprobe_core.tiles import padded, padded_shape

_KEPT = 4
_SMALL_BYTES = 4 << 20  # the allocator reuses these by itself
_STEP = 2**0.5  # between the sizes of buffers, so that tiles of about one size can share them


class Scratch:
    def __init__(self) -> None:
        self._free: deque[np.ndarray] = deque(maxlen=_KEPT)

    def empty(self, *shape: int) -> Floats:
        """Its memory comes back once the array and all its views are gone."""
        if (size := 4 * math.prod(shape)) <= _SMALL_BYTES:
            return np.empty(shape, np.float32)
        buffer = self._take(math.ceil(_STEP ** math.ceil(math.log(size + 1, _STEP))))
        lease = np.frombuffer(buffer.data, np.float32, size // 4)  # through a memoryview, so that views hold this
        weakref.finalize(lease, self._free.append, buffer)
        return lease.reshape(shape)

    def stack(self, images: Sequence[Floats]) -> Floats:
        return padded(images, self.empty(*padded_shape(images)))

    def _take(self, size: int) -> np.ndarray:
        # Without a lock, which a finalizer could ask for while its own thread holds it.
        with suppress(IndexError):
            for _ in range(len(self._free)):
                if len(buffer := self._free.popleft()) == size:
                    return buffer
                self._free.append(buffer)
        return np.empty(size, np.uint8)
