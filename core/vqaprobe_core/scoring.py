"""The VQA accuracy (Antol et al. 2015) and the normalisation of answers that goes with it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from vqaprobe_core.errors import VqaProbeError

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_THOUSANDS = re.compile(r"\d,\d")
_FULL_STOP = re.compile(r"\.(?!\d)")
_ARTICLES = {"a", "an", "the"}
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
# The contractions that the official script repairs, as ending: stems.
_CONTRACTIONS = {
    "n't": "ai are ca could did does do had has have is might must need ought sha should was were wo would",
    "n't've": "could had might should would",
    "'ve": "could might must not should they we what where who would you",
    "'d": "he how it someone something there they where who you",
    "'d've": "he it she somebody someone something there they we who you",
    "'ll": "how it somebody someone something they what who why you",
    "'s": "he how somebody someone that there what when where who why",
    "'re": "there they what why you",
    "": "ma'am o'clock 'ow's'at 'twas y'all y'all'll y'all'd've",
}


def _misspelled_contractions() -> Iterator[tuple[str, str]]:
    for ending, stems in _CONTRACTIONS.items():
        for word in (stem + ending for stem in stems.split()):
            for apostrophe in re.finditer("'", word):
                yield word[: apostrophe.start()] + word[apostrophe.end() :], word
    yield "somebody'd", "somebodyd"  # the official table has this one backwards


_SPELLINGS = {"none": "0"} | {word: str(n) for n, word in enumerate(_NUMBERS)} | dict(_misspelled_contractions())


def _trimmed(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=1 << 18)
def normalise(answer: str) -> str:
    answer = cleaned = _trimmed(answer)
    for mark in _PUNCTUATION:
        if mark in answer:
            vanishes = f"{mark} " in answer or f" {mark}" in answer or _THOUSANDS.search(answer)
            cleaned = cleaned.replace(mark, "" if vanishes else " ")
    words = _FULL_STOP.sub("", cleaned).lower().split()
    return " ".join(_SPELLINGS.get(word, word) for word in words if word not in _ARTICLES)


def _always(references: Sequence[str]) -> Callable[[str], str]:
    return normalise


def _on_disagreement(references: Sequence[str]) -> Callable[[str], str]:
    return normalise if len(set(map(_trimmed, references))) > 1 else _trimmed


# Each scorer picks, from a question's references, the form in which answers are compared.
_SCORERS = {"normalised": _always, "official": _on_disagreement}


def require_scorer(scorer: str) -> None:
    if scorer not in _SCORERS:
        raise VqaProbeError(f"unknown scorer {scorer!r}: choose from {', '.join(_SCORERS)}")


@lru_cache(maxsize=1024)
def _credit(matches: int, references: int) -> float:
    """min(1, matches / 3), averaged over the ways of leaving one reference out."""
    if references == 1:
        return float(matches)
    without_a_match, without_another = min(1, (matches - 1) / 3), min(1, matches / 3)
    return (matches * without_a_match + (references - matches) * without_another) / references


def soft_scores(references: Sequence[str], form: Callable[[str], str] = normalise) -> dict[str, float]:
    """The accuracy that each answer would earn, keyed by its compared form."""
    forms = list(map(form, references))
    return {answer: _credit(forms.count(answer), len(forms)) for answer in dict.fromkeys(forms)}


def accuracies(
    answers: Sequence[Sequence[str]], references: Sequence[Sequence[str]], scorer: str = "normalised"
) -> np.ndarray:
    """[questions, answers per question], each between 0 and 1."""
    require_scorer(scorer)
    rows = []
    for candidates, question_references in zip(answers, references, strict=True):
        form = _SCORERS[scorer](question_references)
        scores = soft_scores(question_references, form)
        rows.append([scores.get(form(candidate), 0.0) for candidate in candidates])
    return np.array(rows, np.float64)


def percent(values: np.ndarray) -> float | None:
    """The mean, as reports give it."""
    return round(100 * float(values.mean()), 2) if values.size else None


def percent_by_type(values: np.ndarray, types: Sequence[str]) -> dict[str, float | None]:
    labels = np.array(types, dtype=object)
    return {name: percent(values[labels == name]) for name in sorted(set(types)) if name}
