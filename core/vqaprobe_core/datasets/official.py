"""The JSON files of VQA v1 and v2, and the bare lists of VQA-CP."""

import sys
from pathlib import Path
from typing import Any

import msgspec

from vqaprobe_core.datasets.question import Id, Question, require_distinct_ids
from vqaprobe_core.folders import read_json

_Answer = str | int | float


def _text(answer: _Answer) -> str:
    return str(answer).removesuffix(".0") if isinstance(answer, float) else str(answer)


class _Question(msgspec.Struct, gc=False):
    question_id: Id
    image_id: Id
    question: str | None


class _QuestionFile(msgspec.Struct):
    questions: list[_Question]


class _Reference(msgspec.Struct, gc=False):
    answer: _Answer


class Annotation(msgspec.Struct, gc=False):
    question_id: Id
    answers: list[_Reference | _Answer]
    image_id: Id | None = None
    answer_type: str | None = None

    @property
    def references(self) -> tuple[str, ...]:
        return tuple(sys.intern(_text(a.answer if isinstance(a, _Reference) else a)) for a in self.answers)


class _AnnotationFile(msgspec.Struct):
    annotations: list[Annotation]


class _Result(msgspec.Struct, gc=False):
    question_id: Id
    answer: _Answer


_QUESTION_LAYOUTS: Any = _QuestionFile | list[_Question]
_ANNOTATION_LAYOUTS: Any = _AnnotationFile | list[Annotation]


def read_questions(path: Path) -> list[Question]:
    content: _QuestionFile | list[_Question] = read_json(path, _QUESTION_LAYOUTS)
    rows = content if isinstance(content, list) else content.questions
    return [Question(row.question_id, row.image_id, row.question or "") for row in rows]


def read_annotations(path: Path) -> dict[str, Annotation]:
    content: _AnnotationFile | list[Annotation] = read_json(path, _ANNOTATION_LAYOUTS)
    rows = content if isinstance(content, list) else content.annotations
    require_distinct_ids((row.question_id for row in rows), path)
    return {str(row.question_id): row for row in rows}


def read_results(path: Path) -> dict[str, str]:
    """The official submission format, as answers by question id."""
    rows: list[_Result] = read_json(path, list[_Result])
    require_distinct_ids((row.question_id for row in rows), path)
    return {str(row.question_id): _text(row.answer) for row in rows}
