"""Processes that expand large requests, since one Python cannot keep a GPU busy.

Admission, planning and the backend stay in the server, so there is still one queue and one copy of each model.
"""

import logging
import multiprocessing
import os
import pickle
import threading
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import cache, lru_cache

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
        self._lock = threading.Lock()

    def expand(self, asked: Asked, layout: Layout) -> Expansion:
        if self.count and len(asked.items) >= _FEWEST_ITEMS:
            pool = self._running_pool()
            try:
                return pool.submit(_expand, asked, self._tagger_name, layout.pickled_encode).result()
            except BrokenProcessPool:
                self._forget(pool)
        return expand(asked, self._tagger, layout.encode)

    def close(self) -> None:
        with self._lock:
            if self._pool:
                self._pool.shutdown(cancel_futures=True)

    def _running_pool(self) -> ProcessPoolExecutor:
        """It starts a process only when the others are busy."""
        with self._lock:
            if not self._pool:  # gRPC and CUDA do not survive a fork
                self._pool = ProcessPoolExecutor(self.count, multiprocessing.get_context("spawn"), _follow_server)
            return self._pool

    def _forget(self, broken: ProcessPoolExecutor) -> None:
        with self._lock:
            if self._pool is broken:
                _log.warning("a worker process died, so the workers start afresh")
                self._pool = None


def _follow_server() -> None:
    """A worker goes on through Ctrl-C, while the server drains, and ends with the server, even a killed one."""
    os.setpgrp()
    server = multiprocessing.parent_process()
    assert server

    def end_with_server() -> None:
        server.join()
        os._exit(0)

    threading.Thread(target=end_with_server, daemon=True).start()


_tagger_named = cache(load_tagger)
_unpickled = lru_cache(maxsize=16)(pickle.loads)


def _expand(asked: Asked, tagger_name: str, pickled_encode: bytes) -> Expansion:
    encode: Encode = _unpickled(pickled_encode)
    expansion = expand(asked, _tagger_named(tagger_name), encode)
    return replace(expansion, texts=packed(expansion.texts))
