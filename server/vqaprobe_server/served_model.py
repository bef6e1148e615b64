"""A bundle on a backend, with a planner for each graph that takes tiles."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vqaprobe_core.arrays import Floats, Indices, Pixels, Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import NotFoundError
from vqaprobe_core.graphs import ANSWERS, BOXES, FEATURES, SCORES, SENSITIVITIES
from vqaprobe_core.scoring import normalise
from vqaprobe_core.settings import TILE_PAIRS
from vqaprobe_core.store import Regions
from vqaprobe_core.tiles import answer_inputs, sensitivity_inputs
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_server.backends import Backend
from vqaprobe_server.metrics import Metrics
from vqaprobe_server.planner import Job, Piece, Planner, TileLimits, merged_tile


class ServedModel:
    def __init__(self, bundle: Bundle, backend: Backend, metrics: Metrics, tile_pairs: int | None) -> None:
        self.device = backend.load(bundle)
        tile_pairs = tile_pairs or TILE_PAIRS[self.device]
        self.bundle, self.name, self.manifest = bundle, bundle.name, bundle.manifest
        self._backend, self._metrics = backend, metrics
        # The sensitivity graph copies an image's regions for each pair, so its tiles are far smaller.
        self._planners = {
            "answer": Planner(self._answer_tile, TileLimits(tile_pairs, 2 * tile_pairs, 256 * tile_pairs)),
            "sensitivity": Planner(self._sensitivity_tile, TileLimits(tile_pairs, tile_pairs, tile_pairs)),
        }
        for graph, planner in self._planners.items():
            metrics.queued_pairs.labels(self.name, graph).set_function(planner.queued_pairs)

    def close(self) -> None:
        for planner in self._planners.values():
            planner.close()

    def start_answers(
        self, images: Sequence[Floats], texts: Sequence[str], image: Indices, text: Indices, top_k: int
    ) -> tuple[Job, Indices]:
        """The job, and each row's pair in it. Rows that the model cannot tell apart share a pair."""
        distinct: dict[Tokens, int] = {}
        encode = self.bundle.tokenizer.encode
        tokens = np.array([distinct.setdefault(encode(each), len(distinct)) for each in texts], np.int64)
        pairs, row_pair = np.unique(image * len(distinct) + tokens[text], return_inverse=True)
        pair_image, pair_text = np.divmod(pairs, len(distinct))
        job = Job(images, list(distinct), pair_image, pair_text, _answer_outputs(len(pairs), top_k))
        self._planners["answer"].submit(job)
        return job, row_pair

    def start_sensitivities(
        self, images: Sequence[Floats], texts: Sequence[str], image: Indices, targets: Indices, on_logits: bool
    ) -> tuple[Job, Indices]:
        """The job, and each text's pair in it."""
        order = np.argsort(image, kind="stable")
        regions = max((len(images[index]) for index in image), default=0)
        outputs = _answer_outputs(*targets.shape) | {SENSITIVITIES: np.zeros((*targets.shape, regions), np.float32)}
        extras = {"targets": targets[order], "on_logits": np.full(len(order), on_logits)}
        job = Job(images, list(map(self.bundle.tokenizer.encode, texts)), image[order], order, outputs, extras)
        self._planners["sensitivity"].submit(job)
        return job, np.argsort(order)

    def extract(self, pixels: Pixels) -> list[Regions]:
        outputs = self._run("extract", {"pixels": pixels}, [FEATURES, BOXES])
        return [Regions(f.copy(), b.copy()) for f, b in zip(outputs[FEATURES], outputs[BOXES], strict=True)]

    def answer_index(self, answer: str) -> int:
        for spelling in (answer, normalise(answer)):
            if spelling in self._answer_indices:
                return self._answer_indices[spelling]
        raise NotFoundError(f"model {self.name!r} cannot give the answer {answer[:80]!r}")

    @cached_property
    def _answer_indices(self) -> dict[str, int]:
        exact = {answer: index for index, answer in enumerate(self.bundle.answers)}
        return {normalise(answer): index for answer, index in reversed(exact.items())} | exact

    def _answer_tile(self, pieces: Sequence[Piece]) -> Tensors:
        with self._metrics.stage_seconds.labels(self.name, "plan").time():
            tile = merged_tile(pieces)
            inputs = answer_inputs(tile, _widest(pieces))
        self._metrics.tile_pairs.labels(self.name, "answer").observe(len(tile.pair_slot))
        return self._run("answer", inputs, [ANSWERS, SCORES])

    def _sensitivity_tile(self, pieces: Sequence[Piece]) -> Tensors:
        with self._metrics.stage_seconds.labels(self.name, "plan").time():
            tile, width = merged_tile(pieces), _widest(pieces)
            targets = [piece.job.extras["targets"][piece.pairs] for piece in pieces]
            inputs = sensitivity_inputs(
                tile,
                np.concatenate([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in targets]),
                np.concatenate([piece.job.extras["on_logits"][piece.pairs] for piece in pieces]),
            )
        self._metrics.tile_pairs.labels(self.name, "sensitivity").observe(len(tile.pair_slot))
        return self._run("sensitivity", inputs, [ANSWERS, SCORES, SENSITIVITIES])

    def _run(self, graph: str, inputs: Tensors, outputs: Sequence[str]) -> Tensors:
        with self._metrics.stage_seconds.labels(self.name, graph).time():
            return self._backend.run(self.bundle, graph, inputs, outputs)


def _answer_outputs(pairs: int, width: int) -> Tensors:
    return {ANSWERS: np.zeros((pairs, width), np.int64), SCORES: np.zeros((pairs, width), np.float32)}


def _widest(pieces: Sequence[Piece]) -> int:
    return max(int(piece.job.outputs[ANSWERS].shape[1]) for piece in pieces)
