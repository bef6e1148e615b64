"""Taking turns at the backend, across every model and graph, and timing them."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import TypeVar

from vqaprobe_server.callers import LANES, Lane

T = TypeVar("T")

CROWDED_SECONDS = 30  # someone who has asked one question tends to ask another
_DECAY = 0.8


class Pace:
    """Seconds per pair, over the last few tiles."""

    def __init__(self) -> None:
        self._seconds = self._pairs = 0.0

    def record(self, seconds: float, pairs: int) -> None:
        self._seconds, self._pairs = _DECAY * self._seconds + seconds, _DECAY * self._pairs + pairs

    def add(self, seconds: float) -> None:
        """Work that belongs to the next tile."""
        self._seconds += seconds

    @property
    def pair_seconds(self) -> float:
        """Zero until a tile has run."""
        return self._seconds / self._pairs if self._pairs else 0


class Turns:
    def __init__(self, backend_queues: bool) -> None:
        """A backend with a queue gets the next call while one runs. One without runs the two lanes side by side."""
        self._backend_queues = backend_queues
        self._slots = {lane: threading.Semaphore(2 if backend_queues else 1) for lane in LANES}
        self._last_end = dict.fromkeys(LANES, 0.0)
        self._crowded_until = 0.0

    @property
    def crowded(self) -> bool:
        """Whether a small request may soon wait behind bulk work, which should then come in short calls."""
        return time.monotonic() < self._crowded_until

    def run(self, lane: Lane, abandoned: Future[None], work: Callable[[], T]) -> tuple[T, float]:
        """The result, and the seconds that the backend gave to it."""
        with self._slots[lane]:
            if abandoned.cancelled():
                raise CancelledError
            start = time.monotonic()
            if self._backend_queues and lane == "interactive":
                self._crowded_until = start + CROWDED_SECONDS
            result = work()
            end = time.monotonic()
            start, self._last_end[lane] = max(start, self._last_end[lane]), end
            return result, max(0, end - start)
