import threading
from contextlib import closing

import numpy as np
import pytest
import torch

from vqaprobe_server.access import Team
from vqaprobe_server.callers import Caller
from vqaprobe_server.merging import merged_tile
from vqaprobe_server.planner import Job, Planner, TileLimits

IMAGES = [np.full((4, 1), 100 * value, np.float32) for value in range(12)]


def job_of(pairs, images=IMAGES, **caller):
    image, text = np.array(sorted(pairs)).T
    outputs = {"sum": np.zeros((len(pairs), 1))}
    return Job(images, [(word,) for word in range(50)], image, text, outputs, caller=Caller(**caller))


class Adder:
    """A backend that adds the image's value to the text's, once its gate is open."""

    def __init__(self):
        self.tiles, self.gate, self.entered = [], threading.Event(), threading.Semaphore(0)

    def __call__(self, pieces):
        tile = merged_tile(pieces)
        self.tiles.append(tile)
        self.entered.release()
        assert self.gate.wait(30)
        pairs = zip(tile.pair_slot, tile.pair_text, strict=True)
        return {"sum": np.array([[tile.images[slot][0, 0] + tile.texts[text][0]] for slot, text in pairs])}

    def occupy(self, planner):
        """Returns once two tiles are prepared, though neither has finished."""
        for _ in range(2):
            planner.submit(job_of([(0, 0)]))
            assert self.entered.acquire(timeout=30)


def assert_answered(job):
    job.done.result(30)
    assert (job.outputs["sum"][:, 0] == 100 * job.pair_image + job.pair_text).all()


def test_waiting_requests_merge_into_one_tile_that_shares_images_and_texts():
    backend = Adder()
    with closing(Planner(backend, TileLimits(100, 1000, 1000))) as planner:
        backend.occupy(planner)
        jobs = [job_of([(1, 7), (2, word)], [image[:] for image in IMAGES]) for word in range(5)]
        for job in jobs:
            planner.submit(job)
        assert planner.queued_pairs() == 10
        backend.gate.set()
        for job in jobs:
            assert_answered(job)
    (merged,) = backend.tiles[2:]
    assert (len(merged.pair_slot), len(merged.images), len(merged.texts)) == (10, 2, 6)


@pytest.mark.parametrize("limits", [TileLimits(16, 1000, 1000), TileLimits(1000, 12, 1000), TileLimits(1000, 1000, 20)])
def test_a_large_request_is_split_within_the_limits(limits):
    backend = Adder()
    backend.gate.set()
    with closing(Planner(backend, limits)) as planner:
        planner.submit(job := job_of([(image, word) for image in range(12) for word in range(1 + 3 * image)]))
        assert_answered(job)
    assert sum(len(tile.pair_slot) for tile in backend.tiles) == len(job.pair_image)
    for tile in backend.tiles:
        assert len(tile.pair_slot) <= min(limits.pairs, limits.pair_regions // 4)
        assert 4 * len(tile.images) <= limits.image_regions


def test_a_cancelled_request_never_runs():
    backend = Adder()
    with closing(Planner(backend, TileLimits(100, 1000, 1000))) as planner:
        backend.occupy(planner)
        planner.submit(abandoned := job_of([(3, 1), (3, 2)]))
        planner.submit(wanted := job_of([(4, 1)]))
        abandoned.done.cancel()
        backend.gate.set()
        assert_answered(wanted)
    assert [len(tile.pair_slot) for tile in backend.tiles] == [1, 1, 1]


def test_a_failing_tile_fails_its_request_and_no_later_one():
    backend = Adder()
    backend.gate.set()
    with closing(Planner(backend, TileLimits(100, 1000, 1000))) as planner:
        for _ in range(3):
            planner.submit(job := job_of([(0, 99)]))
            with pytest.raises(IndexError):
                job.done.result(30)
        planner.submit(job := job_of([(1, 1)]))
        assert_answered(job)


def test_teams_fill_tiles_by_their_shares_whoever_came_first():
    backend = Adder()
    with closing(Planner(backend, TileLimits(8, 1000, 1000))) as planner:
        backend.occupy(planner)
        teams = {1: Team("first"), 2: Team("second", share=3)}
        jobs = [job_of([(image, word) for image in range(12)], team=team) for word, team in teams.items()]
        for job in jobs:
            planner.submit(job)
        backend.gate.set()
        for job in jobs:
            assert_answered(job)
    words = [[tile.texts[text][0] for text in tile.pair_text] for tile in backend.tiles[2:]]
    assert sorted((tile.count(1), tile.count(2)) for tile in words) == [(2, 6), (2, 6), (8, 0)]


def test_a_job_that_wants_its_tiles_alone_shares_none():
    backend = Adder()
    with closing(Planner(backend, TileLimits(4, 1000, 1000))) as planner:
        backend.occupy(planner)
        jobs = [job_of([(image, 1) for image in range(size)], alone=size == 7) for size in (1, 7, 1, 1)]
        for job in jobs:
            planner.submit(job)
        backend.gate.set()
        for job in jobs:
            assert_answered(job)
    assert sorted(len(tile.pair_slot) for tile in backend.tiles[2:]) == [1, 2, 3, 4]


def test_a_tile_that_runs_out_of_memory_is_halved_and_later_ones_start_smaller():
    backend, tried = Adder(), []

    def short_of_memory(pieces):
        tried.append(pairs := sum(piece.pairs.stop - piece.pairs.start for piece in pieces))
        if pairs > 10 or pieces[0].job.pair_text[0] == 49:
            torch.empty(1 << 60, dtype=torch.uint8)
        return backend(pieces)

    with closing(Planner(short_of_memory, TileLimits(100, 1000, 1000))) as planner:
        backend.occupy(planner)
        jobs = [job_of([(image, word) for image in range(size) for word in range(3)]) for size in (2, 7, 3)]
        for job in jobs:
            planner.submit(job)
        backend.gate.set()
        for job in jobs:
            assert_answered(job)
        assert tried[2:] == [36, 18, 9, 9, 18, 9, 9]
        tried.clear()
        planner.submit(job := job_of([(image, word) for image in range(12) for word in range(3)]))
        assert_answered(job)
        assert tried == [9] * 4
        planner.submit(job := job_of([(0, 49), (1, 49)]))
        with pytest.raises(RuntimeError, match="allocate memory"):
            job.done.result(30)
        planner.submit(job := job_of([(0, word) for word in range(9)]))  # a hopeless pair has shrunk nothing
        assert_answered(job)
        assert tried[-1] == 9


def test_only_a_large_job_fills_a_tile_past_the_limit_for_merging():
    backend = Adder()
    with closing(Planner(backend, TileLimits(12, 1000, 1000, merged_pairs=4))) as planner:
        backend.occupy(planner)
        jobs = [job_of([(image, 1) for image in range(size)]) for size in (2, 2, 11, 3)]
        for job in jobs:
            planner.submit(job)
        backend.gate.set()
        for job in jobs:
            assert_answered(job)
    assert sorted(len(tile.pair_slot) for tile in backend.tiles[2:]) == [3, 4, 11]
