"""How often the answer stays the same when the image changes (Agrawal et al. 2016, figure 5)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vqaprobe.analyses.battery import mean_accuracy
from vqaprobe_core.datasets import Question
from vqaprobe_core.scoring import percent

MIN_IMAGES = 25
_BIN = 5  # percentage points
_EXAMPLES = 10


@dataclass(frozen=True)
class Group:
    """One question's answers on many images."""

    text: str
    answers: list[str]
    accuracy: np.ndarray  # per image; NaN where there are no references


def question_key(text: str) -> str:
    return " ".join(text.lower().replace("?", " ").split())


def repeated_questions(questions: Sequence[Question]) -> list[list[int]]:
    """Positions of the questions that occur on MIN_IMAGES images or more, one for each image."""
    groups: dict[str, dict[str, int]] = {}
    for position, question in enumerate(questions):
        groups.setdefault(question_key(question.text), {}).setdefault(str(question.image_id), position)
    return [list(groups[key].values()) for key in sorted(groups) if len(groups[key]) >= MIN_IMAGES]


def analyse(groups: Sequence[Group]) -> dict[str, Any]:
    commonest = [Counter(group.answers).most_common(1)[0] for group in groups]
    same = np.array([count for _, count in commonest])
    images = np.array([len(group.answers) for group in groups])
    whole_percent = 100 * same // images  # in integers, so that exactly one half is not just below it
    bins = np.minimum(whole_percent // _BIN * _BIN, 100 - _BIN)
    accuracy = np.concatenate([group.accuracy for group in groups])
    return {
        "questions": len(groups),
        "same_answer_on_half": percent(whole_percent >= 50),
        "same_answer_on_all": percent(same == images),
        "histogram": [
            {
                "from_percent": start,
                "questions": percent(bins == start),
                "at_least": percent(bins >= start),
                "accuracy": mean_accuracy(accuracy[np.repeat(bins, images) == start]),
            }
            for start in range(0, 100, _BIN)
        ],
        "most_constant": [
            {"question": groups[i].text, "answer": commonest[i][0], "same": int(same[i]), "images": int(images[i])}
            for i in np.lexsort((-images, -same / images))[:_EXAMPLES]
        ],
    }
