"""Running one model's graphs: from a planner's pieces to a tile, to the backend, and into the metrics."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.graphs import ANSWERS
from vqaprobe_core.tiles import Tile
from vqaprobe_server.backends import Backend
from vqaprobe_server.callers import LANES, Lane
from vqaprobe_server.layouts.base import Layout, Run
from vqaprobe_server.merging import merged_tile
from vqaprobe_server.metrics import Metrics
from vqaprobe_server.planner import Piece, TileLimits, abandonment
from vqaprobe_server.projections import Projections, worth_keeping
from vqaprobe_server.scratch import Scratch
from vqaprobe_server.turns import Pace, Turns


@dataclass(frozen=True)
class Shared:
    """What a server's models have in common."""

    backend: Backend
    turns: Turns
    metrics: Metrics
    tile_pairs: int | None
    tagger: str
    scratch: Scratch = field(default_factory=Scratch)

    @cached_property
    def projections(self) -> Projections:
        return Projections(self.scratch)


class TileRunner:
    def __init__(
        self, bundle: Bundle, layout: Layout, limits: dict[str, TileLimits], device: str, shared: Shared
    ) -> None:
        self._bundle, self._name, self._layout, self._limits = bundle, bundle.name, layout, limits
        self._backend, self._turns, self._metrics = shared.backend, shared.turns, shared.metrics
        self._scratch = shared.scratch
        # Sending projections to Triton or a GPU takes longer than making them there.
        can_project = shared.backend.local and device == "cpu" and "project" in bundle.manifest.graphs
        self._projections = shared.projections if can_project else None
        self.paces = {(graph, lane): Pace() for graph in (*limits, "extract") for lane in LANES}

    def answers(self, pieces: Sequence[Piece]) -> Tensors:
        tile, run = self._tile("answer", pieces)
        if self._projections and worth_keeping(tile):
            project = self._for_pieces("project", pieces)
            tile = replace(tile, stack=partial(self._projections.stack, self._bundle.manifest.hash, project))
        wanted = list({name: None for piece in pieces for name in piece.job.outputs})
        outputs = self._layout.answers(tile, _widest(pieces), wanted, run)
        for part, computed in ("images", tile.images), ("texts", tile.texts), ("pairs", tile.pair_slot):
            self._metrics.computed.labels(self._name, part).inc(len(computed))
        return outputs

    def sensitivities(self, pieces: Sequence[Piece]) -> Tensors:
        (tile, run), width = self._tile("sensitivity", pieces), _widest(pieces)
        targets, on_logits, times_input = (
            [piece.job.extras[name][piece.pairs] for piece in pieces]
            for name in ("targets", "on_logits", "times_input")
        )
        padded_targets = np.concatenate([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in targets])
        return self._layout.sensitivities(
            tile, padded_targets, np.concatenate(on_logits), np.concatenate(times_input), run
        )

    def run(self, graph: str, inputs: Tensors, outputs: Sequence[str], lane: Lane, abandoned: Future[None]) -> Tensors:
        with self._metrics.stage_seconds.labels(self._name, graph).time():
            call = partial(self._backend.run, self._bundle, graph, inputs, outputs, abandoned)
            results, seconds = self._turns.run(lane, abandoned, call)
        if graph == "project":
            self.paces["answer", lane].add(seconds)
        else:
            self.paces[graph, lane].record(seconds, len(results[outputs[0]]))
        return results

    def free_memory(self, graph: str) -> None:
        if feeder := self._backend.feeder(self._bundle, graph):
            feeder.free_memory()

    def _tile(self, graph: str, pieces: Sequence[Piece]) -> tuple[Tile, Run]:
        """Planning counts until the first graph call, so that it includes laying the tile out."""
        planning_since, stage = [time.monotonic()], partial(self._metrics.stage_seconds.labels, self._name)
        for piece in pieces:
            if not piece.pairs.start:
                stage("queue").observe(planning_since[0] - piece.job.made)
        tile, call = merged_tile(pieces), self._for_pieces(graph, pieces)
        self._metrics.tile_pairs.labels(self._name, graph).observe(len(tile.pair_slot))
        self._metrics.tile_fill.labels(self._name, graph).observe(len(tile.pair_slot) / self._limits[graph].pairs)

        def run(inputs: Tensors, outputs: Sequence[str]) -> Tensors:
            if planning_since:
                stage("plan").observe(time.monotonic() - planning_since.pop())
            return call(inputs, outputs)

        return replace(tile, stack=(self._backend.feeder(self._bundle, graph) or self._scratch).stack), run

    def _for_pieces(self, graph: str, pieces: Sequence[Piece]) -> Run:
        return partial(self.run, graph, lane=pieces[0].job.caller.lane, abandoned=abandonment(pieces))


def _widest(pieces: Sequence[Piece]) -> int:
    return max(int(piece.job.outputs[ANSWERS].shape[1]) for piece in pieces)
