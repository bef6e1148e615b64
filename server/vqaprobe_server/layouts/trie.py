"""Models that read the question apart from the image, and choose from a list of answers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vqaprobe_core.arrays import Mask, Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import NotFoundError
from vqaprobe_core.graphs import ANSWERS, SCORES, SENSITIVITIES, STRIP_INPUTS
from vqaprobe_core.scoring import normalise
from vqaprobe_core.tiles import Tile, answer_inputs, sensitivity_inputs
from vqaprobe_server.layouts.base import Layout, Run
from vqaprobe_server.planner import TileLimits

_STRIP_ROWS = 2048  # more would leave a CPU's cache
_MOST_SCREENED = 5  # with more answers wanted, screening rules too few out


class TrieLayout(Layout):
    answer_type, has_logits, drafts_photos = np.int64, True, True

    def __init__(self, bundle: Bundle, device: str) -> None:
        self._name, self.encode, self._answers = bundle.name, bundle.read_tokenizer().encode, bundle.read_answers()
        self._has_strips, self._on_cpu = bundle.manifest.strips > 0, device == "cpu"
        self.answer_count, self.mean_image = len(self._answers), bundle.read_mean_image()

    def limits(self, graph: str, pairs: int) -> TileLimits:
        if graph == "answer":
            return TileLimits(pairs, 2 * pairs, 256 * pairs)
        return TileLimits(max(1, pairs // 16), pairs, pairs)  # a gradient is as large as its image

    def answers(self, tile: Tile, top_k: int, outputs: Sequence[str], run: Run) -> Tensors:
        if not self._has_strips:
            return run({name: a for name, a in answer_inputs(tile, top_k).items() if name not in STRIP_INPUTS}, outputs)
        if self._on_cpu:
            return run(answer_inputs(tile, top_k, _STRIP_ROWS, screen=top_k <= _MOST_SCREENED), outputs)
        return run(answer_inputs(tile, top_k), outputs)

    def spelled(self, answers: np.ndarray) -> list[str]:
        return [self._answers[index] for index in answers.tolist()]

    def target(self, answer: str) -> int:
        for spelling in (answer, normalise(answer)):
            if spelling in self._indices:
                return self._indices[spelling]
        raise NotFoundError(f"model {self._name!r} cannot give the answer {answer[:80]!r}")

    def sensitivities(self, tile: Tile, targets: np.ndarray, on_logits: Mask, times_input: Mask, run: Run) -> Tensors:
        return run(sensitivity_inputs(tile, targets, on_logits, times_input), [ANSWERS, SCORES, SENSITIVITIES])

    @cached_property
    def _indices(self) -> dict[str, int]:
        exact = {answer: index for index, answer in enumerate(self._answers)}
        return {normalise(answer): index for answer, index in reversed(exact.items())} | exact
