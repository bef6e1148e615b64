"""Cuts waiting jobs into tiles, merging the jobs of concurrent requests, and runs them.

Teams take turns by their shares, and a team's jobs go in order of arrival.
"""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from vqaprobe_core.arrays import Floats, Indices, Mask, Tensors
from vqaprobe_core.errors import UnavailableError
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_server.access import Team
from vqaprobe_server.callers import Caller

_log = logging.getLogger(__name__)

_WORKERS = 2  # one prepares the next tile while the other waits for the backend
_HALVED_SECONDS = 60  # what took the memory may be gone by then
# PyTorch and ONNX Runtime, here or inside Triton, tell this only in their messages.
_OUT_OF_MEMORY = re.compile("out of memory|(failed to|can't) allocate memory|ALLOC_FAILED", re.IGNORECASE)


@dataclass(frozen=True)
class TileLimits:
    """Regions count with their padding, since a tile pads every image to its longest."""

    pairs: int
    image_regions: int  # images × regions
    pair_regions: int  # pairs × regions
    merged_pairs: int | None = None  # a lower limit, from which no further job joins a tile


@dataclass(eq=False)
class Job:
    """One request's pairs. `pair_image` is sorted, so that an image is rarely split between tiles."""

    images: Sequence[Floats]
    texts: Sequence[Tokens | None]
    pair_image: Indices
    pair_text: Indices
    outputs: Tensors  # a row per pair, which the planner fills
    extras: Tensors = field(default_factory=dict)  # a row per pair, for the graph
    visible: dict[int, Mask] = field(default_factory=dict)  # for the images that have regions hidden
    sparse: dict[str, Indices] = field(default_factory=dict)  # for an output with rows for some pairs: those, sorted
    done: Future[None] = field(default_factory=Future)  # cancelling it drops what has not run
    planned: int = 0
    answered: int = 0
    caller: Caller = field(default_factory=Caller)
    made: float = field(default_factory=time.monotonic)

    @property
    def unanswered(self) -> int:
        return 0 if self.done.done() else len(self.pair_image) - self.answered

    @property
    def own_bytes(self) -> int:
        """Leaving out the images that are views of a store or of the request."""
        arrays = {id(array): array for array in (*self.images, *self.outputs.values()) if array.flags.owndata}
        return sum(array.nbytes for array in arrays.values())


@dataclass(frozen=True)
class Piece:
    job: Job
    pairs: slice


class Planner:
    def __init__(
        self,
        run: Callable[[Sequence[Piece]], Tensors],
        limits: TileLimits,
        short_pairs: Callable[[], int | None] = lambda: None,
        free_memory: Callable[[], None] = lambda: None,
    ) -> None:
        """`short_pairs` gives a lower limit on a tile's pairs, for as long as tiles should be short."""
        self._run, self._limits, self._short_pairs = run, limits, short_pairs
        self._free_memory = free_memory
        self._waiting: dict[Team, deque[Job]] = {}
        self._served: dict[Team, float] = {}  # for the waiting teams: pairs planned, over the team's share
        self._changed = threading.Condition()
        self._closed = False
        self._halved_pairs, self._halved_until = limits.pairs, 0.0
        self._workers = [threading.Thread(target=self._work, name="tiles", daemon=True) for _ in range(_WORKERS)]
        for worker in self._workers:
            worker.start()

    def submit(self, job: Job) -> None:
        if not len(job.pair_image):
            job.done.set_result(None)
            return
        with self._changed:
            if self._closed:
                raise UnavailableError("the server is shutting down")
            # A team starts level with the others, so it earns nothing by having been away.
            self._served.setdefault(job.caller.team, min(self._served.values(), default=0))
            self._waiting.setdefault(job.caller.team, deque()).append(job)
            self._changed.notify()
        done = job.done
        job.caller.gone.add_done_callback(lambda _: done.cancel())

    def queued_pairs(self) -> int:
        with self._changed:
            return sum(len(job.pair_image) - job.planned for job in self._jobs() if not job.done.done())

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for job in self._jobs():
                job.done.cancel()
            self._changed.notify_all()
        for worker in self._workers:
            worker.join()

    def _jobs(self) -> list[Job]:
        return [job for jobs in self._waiting.values() for job in jobs]

    def _work(self) -> None:
        while pieces := self._next_pieces():
            self._answer(pieces)
            del pieces  # or an idle worker would keep the last requests' images alive

    def _answer(self, pieces: Sequence[Piece], is_half: bool = False) -> None:
        """A tile that runs out of memory is run in halves."""
        pairs = sum(piece.pairs.stop - piece.pairs.start for piece in pieces)
        try:
            if is_half:  # only now, since the error's frames held the tile's tensors
                self._free_memory()
            outputs = self._run(pieces)
            if is_half:
                self._halved_pairs, self._halved_until = pairs, time.monotonic() + _HALVED_SECONDS
            self._deliver(pieces, outputs)
            return
        except Exception as error:  # the waiting handlers raise it
            if pairs == 1 or not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
                for piece in pieces:
                    with suppress(InvalidStateError):
                        piece.job.done.set_exception(error)
                return
        _log.warning("a tile ran out of memory, and is halved", extra={"pairs": pairs})
        for half in _halves(pieces, pairs // 2):
            if wanted := [piece for piece in half if not piece.job.done.done()]:
                self._answer(wanted, is_half=True)

    def _next_pieces(self) -> list[Piece]:
        with self._changed:
            while not self._closed:
                if pieces := self._take():
                    if self._waiting:
                        self._changed.notify()
                    return pieces
                self._changed.wait()
            return []

    def _take(self) -> list[Piece]:
        """Takes pairs image by image, until a limit is reached."""
        limits = self._limits
        most_pairs = min(limits.pairs, self._short_pairs() or limits.pairs)
        if time.monotonic() < self._halved_until:
            most_pairs = min(most_pairs, self._halved_pairs)
        starts: dict[Job, int] = {}
        pairs = images = regions = 0
        job = self._next_job()
        while job and job.planned < len(job.pair_image):
            image = job.pair_image[job.planned]
            wanted = int(job.pair_image.searchsorted(image, "right")) - job.planned
            regions = max(regions, len(job.images[image]))
            room = min(most_pairs, max(1, limits.pair_regions // regions)) - pairs
            if pairs and (wanted > room or (images + 1) * regions > limits.image_regions):
                break
            if job not in starts and pairs >= (limits.merged_pairs or most_pairs):
                break
            starts.setdefault(job, job.planned)
            job.planned += (taken := min(wanted, room))
            self._served[job.caller.team] += taken / job.caller.team.share
            pairs, images = pairs + taken, images + 1
            if not job.caller.alone and (job := self._next_job()) and job.caller.alone:
                break
        return [Piece(job, slice(start, job.planned)) for job, start in starts.items()]

    def _next_job(self) -> Job | None:
        """The oldest unplanned job of the team that has had the least."""
        while self._waiting:
            team = min(self._served, key=self._served.__getitem__)
            jobs = self._waiting[team]
            while jobs and (jobs[0].planned == len(jobs[0].pair_image) or jobs[0].done.done()):
                jobs.popleft()
            if jobs:
                return jobs[0]
            del self._waiting[team], self._served[team]
        return None

    def _deliver(self, pieces: Sequence[Piece], outputs: Tensors) -> None:
        first = 0
        for piece in pieces:
            job, count = piece.job, piece.pairs.stop - piece.pairs.start
            for name, target in job.outputs.items():
                rows, source = target[piece.pairs], outputs[name][first : first + count]
                if (kept := job.sparse.get(name)) is not None:
                    low, high = kept.searchsorted([piece.pairs.start, piece.pairs.stop])
                    rows, source = target[low:high], source[kept[low:high] - piece.pairs.start]
                # The tile is as wide as its widest job, and a job as wide as its widest image.
                common = tuple(map(slice, map(min, rows.shape, source.shape)))
                rows[common] = source[common]
            first += count
            with self._changed, suppress(InvalidStateError):
                job.answered += count
                if job.answered == len(job.pair_image):
                    job.done.set_result(None)


def _halves(pieces: Sequence[Piece], first_pairs: int) -> tuple[list[Piece], list[Piece]]:
    first, second = [], []
    for piece in pieces:
        start, stop = piece.pairs.start, piece.pairs.stop
        cut = min(stop, start + first_pairs)
        first += [Piece(piece.job, slice(start, cut))] if start < cut else []
        second += [Piece(piece.job, slice(cut, stop))] if cut < stop else []
        first_pairs -= cut - start
    return first, second


def abandonment(pieces: Sequence[Piece]) -> Future[None]:
    """A future that is cancelled once none of the pieces' jobs is waited for."""
    abandoned: Future[None] = Future()
    waited_for = set(range(len(pieces)))

    def ended(position: int, _: object) -> None:
        waited_for.discard(position)
        if not waited_for:
            abandoned.cancel()

    for position, piece in enumerate(pieces):
        piece.job.done.add_done_callback(partial(ended, position))
    return abandoned
