"""What every layout does. The defaults are those of a model whose answers are free text."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vqaprobe_core.arrays import Floats, Mask, Tensors
from vqaprobe_core.tiles import Tile
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_server.planner import TileLimits

Run = Callable[[Tensors, Sequence[str]], Tensors]  # one graph call, from its inputs and the outputs wanted


class Layout(ABC):
    answer_type: type = object  # of the arrays that hold answers and targets
    answer_count = 0  # in the vocabulary, if there is one
    has_logits = False
    drafts_photos = False  # whether a large JPEG may be decoded at a reduced scale
    mean_image: Floats = np.zeros((0, 0), np.float32)
    encode: Callable[[str], Tokens]  # equal for texts that the model cannot tell apart

    @cached_property
    def pickled_encode(self) -> bytes:
        """For worker processes, since the bundle on disk may have been replaced."""
        return pickle.dumps(self.encode)

    @abstractmethod
    def limits(self, graph: str, pairs: int) -> TileLimits: ...

    @abstractmethod
    def answers(self, tile: Tile, top_k: int, outputs: Sequence[str], run: Run) -> Tensors: ...

    def spelled(self, answers: np.ndarray) -> list[str]:
        return list(answers)

    def faults(self, answers: np.ndarray) -> dict[int, str]:
        """Why, for each pair that has got no answer."""
        return {}

    def target(self, answer: str) -> Any:
        """A named answer, as `sensitivities` takes it. There, −n stands for the n-th best."""
        raise NotImplementedError

    def sensitivities(self, tile: Tile, targets: np.ndarray, on_logits: Mask, times_input: Mask, run: Run) -> Tensors:
        raise NotImplementedError
