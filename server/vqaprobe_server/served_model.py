"""A bundle on a backend, with a planner for each lane of each graph that takes tiles."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vqaprobe_core.arrays import Floats, Indices, Pixels, Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.graphs import ANSWERS, BOXES, FEATURES, JOINT, SCORES, SENSITIVITIES
from vqaprobe_core.novelty import NoveltyIndex
from vqaprobe_core.settings import TILE_PAIRS
from vqaprobe_core.store import Regions, extracted_regions
from vqaprobe_server.backends import Feeder
from vqaprobe_server.callers import LANES, Caller, Lane
from vqaprobe_server.expansion import Expansion
from vqaprobe_server.layouts import LAYOUTS
from vqaprobe_server.planner import Job, Planner
from vqaprobe_server.probes import PROBES
from vqaprobe_server.probes.needs import impossible_probes
from vqaprobe_server.tile_runner import Shared, TileRunner
from vqaprobe_server.turns import Pace, Turns

GRAPHS = ("answer", "sensitivity")  # those that take tiles
_EXTRACT_BATCH = 8
_PAIRS_PER_ITEM = 16
_GPU_BYTES_PER_PAIR, _MOST_GPU_PAIRS = 2 << 20, 32_768  # which gives TILE_PAIRS at 16 GiB
_SHORT_SECONDS = 0.06  # a small request waits for two bulk tiles at most
_SHORTEST_SHARE = 16  # of a full tile; below that, a call's fixed cost is most of its time


class ServedModel:
    def __init__(self, bundle: Bundle, shared: Shared) -> None:
        if bundle.manifest.endpoint:  # it has no graphs, so it waits for no other model's
            from vqaprobe_server.backends.chat import ChatBackend  # no other model needs urllib3

            shared = replace(shared, backend=ChatBackend(bundle.manifest.endpoint), turns=Turns(ChatBackend.queues))
        self.bundle, self.name, self.manifest = bundle, bundle.name, bundle.manifest
        self.backend, self._turns = shared.backend, shared.turns
        self.index = NoveltyIndex(bundle.index_path) if bundle.index_path else None
        self.revision = _revision(bundle, self.index, shared.tagger)
        self.impossible_probes = impossible_probes(bundle)
        self.probes = [name for name in (*PROBES, "novelty", "sensitivity") if name not in self.impossible_probes]
        self.device = self.backend.load(bundle)
        self.layout = LAYOUTS[self.manifest.tile_layout](bundle, self.device)
        tile_pairs = shared.tile_pairs or _tile_pairs(self.device, self.backend.feeder(bundle, "answer"))
        scaled = {graph: max(1, round(tile_pairs * self.manifest.tile_scales.get(graph, 1))) for graph in GRAPHS}
        limits = {graph: self.layout.limits(graph, pairs) for graph, pairs in scaled.items()}
        self._shortest = {graph: max(1, each.pairs // _SHORTEST_SHARE) for graph, each in limits.items()}
        if self.device == "cpu" and self.manifest.strips and not shared.tile_pairs:
            # Only for large requests: small ones would wait longer for each other, and gain little.
            larger = self.layout.limits("answer", scaled["answer"] * self.manifest.strips)
            limits["answer"] = replace(larger, merged_pairs=scaled["answer"])
        # A model that writes its answers is slow, so a client should hear from it after about one tile.
        self.batch_items = 0 if self.layout.answer_count else max(1, scaled["answer"] // _PAIRS_PER_ITEM)
        self._runner = TileRunner(bundle, self.layout, limits, self.device, shared)
        self._planners = {
            (graph, lane): Planner(
                run, limits[graph], partial(self._short_pairs, graph, lane), partial(self._runner.free_memory, graph)
            )
            for graph, run in zip(GRAPHS, (self._runner.answers, self._runner.sensitivities), strict=True)
            for lane in LANES
        }

    def pace(self, graph: str, lane: Lane) -> Pace:
        return self._runner.paces[graph, lane]

    def queued_pairs(self, graph: str) -> int:
        return sum(self._planners[graph, lane].queued_pairs() for lane in LANES)

    def close(self) -> None:
        for planner in self._planners.values():
            planner.close()
        if self.manifest.endpoint:
            self.backend.close()

    def require_probe(self, name: str) -> None:
        if name in self.impossible_probes:
            raise VqaProbeError(f"the probe {name!r} cannot run on {self.name!r}: {self.impossible_probes[name]}")
        if name not in self.probes:
            raise VqaProbeError(f"unknown probe {name[:80]!r}: choose from {', '.join(self.probes)}")

    def answers_given(self, wanted: int) -> int:
        """Zero means one, and a model that writes its answer has no second best."""
        return max(1, min(wanted, self.layout.answer_count))

    def start_answers(
        self, images: Sequence[Floats], expansion: Expansion, top_k: int, joint: bool, caller: Caller
    ) -> Job:
        """With `joint`, the job keeps the joint embeddings of the unaltered questions' pairs."""
        features = [self.layout.mean_image if view == "mean" else images[image] for image, view in expansion.views]
        outputs = self._answer_outputs(len(expansion.pair_view), top_k)
        job = Job(features, expansion.texts, expansion.pair_view, expansion.pair_text, outputs, caller=caller)
        for position, (image, view) in enumerate(expansion.views):
            if isinstance(view, tuple):
                job.visible[position] = np.bincount(view, minlength=len(images[image])) > 0
        if joint and self.index:
            job.sparse[JOINT] = np.unique(expansion.full_pairs)
            job.outputs[JOINT] = np.zeros((len(job.sparse[JOINT]), self.index.embeddings.shape[1]), np.float32)
        self._planners["answer", caller.lane].submit(job)
        return job

    def start_sensitivities(
        self,
        images: Sequence[Floats],
        texts: Sequence[str],
        image: Indices,
        targets: np.ndarray,
        on_logits: bool,
        times_input: bool,
        caller: Caller,
    ) -> tuple[Job, Indices]:
        """The job, and each text's pair in it."""
        order = np.argsort(image, kind="stable")
        regions = max((len(images[index]) for index in image), default=0)
        outputs = self._answer_outputs(*targets.shape)
        outputs[SENSITIVITIES] = np.zeros((*targets.shape, regions), np.float32)
        extras = {
            "targets": targets[order],
            "on_logits": np.full(len(order), on_logits),
            "times_input": np.full(len(order), times_input),
        }
        job = Job(images, list(map(self.layout.encode, texts)), image[order], order, outputs, extras, caller=caller)
        self._planners["sensitivity", caller.lane].submit(job)
        return job, np.argsort(order)

    @property
    def extract_batch(self) -> int:
        return 1 if self._turns.crowded else _EXTRACT_BATCH

    def extract(self, pixels: Pixels, caller: Caller) -> list[Regions]:
        outputs = self._runner.run("extract", {"pixels": pixels}, [FEATURES, BOXES], caller.lane, caller.gone)
        return list(map(extracted_regions, outputs[FEATURES], outputs[BOXES]))

    def _answer_outputs(self, pairs: int, width: int) -> Tensors:
        shape = pairs, width
        return {ANSWERS: np.zeros(shape, self.layout.answer_type), SCORES: np.zeros(shape, np.float32)}

    def _short_pairs(self, graph: str, lane: Lane) -> int | None:
        pair_seconds = self.pace(graph, lane).pair_seconds
        if lane == "interactive" or not self._turns.crowded:
            return None
        timed = int(_SHORT_SECONDS / pair_seconds) if pair_seconds else 0
        return max(self._shortest[graph], timed)


def _tile_pairs(device: str, feeder: Feeder | None) -> int:
    return min(_MOST_GPU_PAIRS, max(1, feeder.free_bytes // _GPU_BYTES_PER_PAIR)) if feeder else TILE_PAIRS[device]


def _revision(bundle: Bundle, index: NoveltyIndex | None, tagger: str) -> str:
    parts = bundle.manifest.hash, tagger, index and (index.store, index.digest)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
