"""Processes that expand large requests, since one Python cannot keep a GPU busy.

Admission, planning and the backend stay in the server, so there is still one queue and one copy of each model.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import cache, lru_cache
from multiprocessing.connection import Connection

from vqaprobe_core.errors import UnavailableError
from vqaprobe_core.packed_texts import packed
from vqaprobe_core.settings import GPU_WORKERS
from vqaprobe_core.tagging import Tagger, load_tagger
from vqaprobe_server.expansion import Asked, Encode, Expansion, expand
from vqaprobe_server.layouts.base import Layout

_log = logging.getLogger(__name__)

_FEWEST_ITEMS = 32  # fewer are expanded in less time than the round trip takes


def default_workers(devices: Iterable[str]) -> int:
    """On a CPU the graphs need every core."""
    return max(0, min(GPU_WORKERS, (os.cpu_count() or 1) - 2)) if "cuda" in devices else 0


class Workers:
    def __init__(self, count: int, tagger: Tagger, tagger_name: str) -> None:
        self.count, self._tagger, self._tagger_name = count, tagger, tagger_name
        self._pool: ProcessPoolExecutor | None = None
        # Workers end when this pipe closes, which it also does when the server is killed.
        self._their_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._lock = threading.Lock()

    def expand(self, asked: Asked, layout: Layout) -> Expansion:
        if self.count and len(asked.items) >= _FEWEST_ITEMS and (pool := self._running_pool()):
            # A worker that this thread starts inherits the mask, and so goes on through Ctrl-C while the server drains.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                return pool.submit(_expand, asked, self._tagger_name, layout.pickled_encode).result()
            except BrokenProcessPool:
                if self._lifeline.closed:
                    raise UnavailableError("the server is shutting down") from None
                self._forget(pool)
        return expand(asked, self._tagger, layout.encode)

    def close(self) -> None:
        self._lifeline.close()
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)
        self._their_end.close()

    def _running_pool(self) -> ProcessPoolExecutor | None:
        """It starts a process only when the others are busy."""
        with self._lock:
            if not self._pool and not self._lifeline.closed:
                spawning = multiprocessing.get_context("spawn")  # gRPC and CUDA do not survive a fork
                self._pool = ProcessPoolExecutor(self.count, spawning, _end_with, (self._their_end,))
            return self._pool

    def _forget(self, broken: ProcessPoolExecutor) -> None:
        with self._lock:
            if self._pool is broken:
                _log.warning("a worker process died, so the workers start afresh")
                self._pool = None


def _end_with(lifeline: Connection) -> None:
    def wait() -> None:
        lifeline.poll(None)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


_tagger_named = cache(load_tagger)
_unpickled = lru_cache(maxsize=16)(pickle.loads)


def _expand(asked: Asked, tagger_name: str, pickled_encode: bytes) -> Expansion:
    encode: Encode = _unpickled(pickled_encode)
    expansion = expand(asked, _tagger_named(tagger_name), encode)
    return replace(expansion, texts=packed(expansion.texts))
