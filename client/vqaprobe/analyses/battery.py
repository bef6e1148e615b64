"""The answers to every text variant of the questions that an audit could ask."""

from dataclasses import dataclass

import numpy as np

from vqaprobe_core.arrays import Floats, Indices, Mask
from vqaprobe_core.datasets import Question
from vqaprobe_core.scoring import percent


@dataclass(frozen=True)
class Battery:
    """Matrices are [questions, labels], and column 0 is the unaltered question."""

    questions: list[Question]
    labels: list[tuple[str, str]]
    answers: list[str]
    answer: Indices
    altered: Mask  # whether the variant's text differs from the question
    accuracy: np.ndarray  # NaN for a question without references
    full_score: Floats  # [questions]

    def columns(self, probe: str) -> dict[str, int]:
        return {variant: column for column, (name, variant) in enumerate(self.labels) if name == probe}

    def unchanged(self, column: int) -> Mask:
        return np.asarray(self.answer[:, column] == self.answer[:, 0])


def mean_accuracy(accuracy: np.ndarray) -> float | None:
    return percent(accuracy[~np.isnan(accuracy)])
