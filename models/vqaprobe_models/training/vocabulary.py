"""The answers that a model can give, and its words' starting vectors."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vqaprobe_core.arrays import Floats
from vqaprobe_core.datasets import Question
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.folders import read_json, read_text
from vqaprobe_core.scoring import normalise


def frequent_answers(questions: Sequence[Question], limit: int) -> list[str]:
    """The most frequent references, each in its commonest spelling."""
    spellings = Counter(reference.strip() for question in questions for reference in question.references)
    counts: Counter[str] = Counter()
    shown: dict[str, str] = {}
    for spelling, count in sorted(spellings.items(), key=lambda entry: (-entry[1], entry[0])):
        counts[normalise(spelling)] += count
        shown.setdefault(normalise(spelling), spelling)
    return [shown[form] for form, _ in counts.most_common(limit)]


def read_answers(path: Path) -> list[str]:
    """A JSON list, or a text file with one answer a line."""
    answers: list[str]
    if path.suffix.lower() == ".json":
        answers = [str(answer) for answer in read_json(path, list[str | int | float])]
    else:
        answers = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    for answer, count in Counter(answers).most_common(1):
        if count > 1:
            raise VqaProbeError(f"{path} has the answer {answer!r} {count} times")
    return answers


def read_word_vectors(path: Path, words: Sequence[str]) -> dict[int, Floats]:
    """Vectors by position in `words`, from a text file in GloVe's or word2vec's layout."""
    positions = {word: position for position, word in enumerate(words)}
    vectors: dict[int, Floats] = {}
    size = 0
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, start=1):
            word, *rest = line.split(maxsplit=1) or [""]
            if word not in positions or positions[word] in vectors:
                continue
            values = "".join(rest).split()
            if number == 1 and len(values) == 1:  # word2vec's header, which counts words and dimensions
                continue
            size = size or len(values)
            if len(values) > size:  # GloVe has a few entries such as "at name@domain.com"
                continue
            try:
                vectors[positions[word]] = np.array(values, np.float32).reshape(size)
            except ValueError:
                raise VqaProbeError(f"line {number} of {path} is not a word and {size} numbers") from None
    if not vectors or not size:
        raise VqaProbeError(f"{path} has a vector for none of the questions' words")
    return vectors
