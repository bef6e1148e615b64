"""Scoring a file in the official submission format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vqaprobe_core.datasets import Question, is_table, read_dataset
from vqaprobe_core.datasets.official import Annotation, read_annotations, read_results
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.scoring import accuracies, percent, percent_by_type


def score_results(results_path: Path, annotations_path: Path, scorer: str, subset: bool) -> dict[str, Any]:
    answers = read_results(results_path)
    annotations: Mapping[str, Question | Annotation]
    if is_table(annotations_path):
        annotations = {str(question.id): question for question in read_dataset(annotations_path)}
    else:
        annotations = read_annotations(annotations_path)
    if not answers:
        raise VqaProbeError(f"{results_path} holds no answers")
    for question_id in answers:
        if question_id not in annotations or not annotations[question_id].references:
            raise VqaProbeError(f"{annotations_path} has no reference for question {question_id}")
    missing = [key for key, annotation in annotations.items() if key not in answers and annotation.references]
    if missing and not subset:
        raise VqaProbeError(
            f"{results_path} lacks {len(missing):,} of the annotated questions, such as {missing[0]}: "
            "pass --subset to score the rest"
        )
    scored = [annotations[question_id] for question_id in answers]
    accuracy = accuracies([[answer] for answer in answers.values()], [a.references for a in scored], scorer)[:, 0]
    return {
        "accuracy": percent(accuracy),
        "accuracy_by_type": percent_by_type(accuracy, [annotation.answer_type or "" for annotation in scored]),
        "questions": len(scored),
        "scorer": scorer,
    }
