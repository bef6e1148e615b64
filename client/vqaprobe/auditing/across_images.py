"""Gathering one question's answers on many images, in the paper's way or by sampling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vqaprobe.analyses import cross_image
from vqaprobe.analyses.battery import Battery
from vqaprobe.analyses.cross_image import MIN_IMAGES, Group
from vqaprobe.auditing.answers_file import Coded
from vqaprobe.auditing.asking import Asker
from vqaprobe.items import Item
from vqaprobe_core.datasets import Question
from vqaprobe_core.datasets.question import Id

_MIN_GROUPS = 20  # fewer make no histogram
_SAMPLED_QUESTIONS = 200
_QUESTIONS_PER_DRAW = 10  # these share their images, which are then read and encoded once


def probe_across_images(asker: Asker, battery: Battery, seed: int) -> dict[str, Any] | None:
    """None where the data set has too few images."""
    repeated = cross_image.repeated_questions(battery.questions)
    if len(repeated) >= _MIN_GROUPS:
        form, groups = "repeated", [_from_battery(asker, battery, rows) for rows in repeated]
    else:
        image_ids = list({str(question.image_id): question.image_id for question in battery.questions}.values())
        if len(image_ids) <= MIN_IMAGES:
            return None
        form, groups = "sampled", _sampled(asker, battery.questions, image_ids, np.random.default_rng(seed))
    return {"form": form, "repeated_questions": len(repeated)} | cross_image.analyse(groups)


def _from_battery(asker: Asker, battery: Battery, rows: Sequence[int]) -> Group:
    questions = [battery.questions[row] for row in rows]
    answers = [battery.answers[answer] for answer in battery.answer[rows, 0]]
    each, first = np.arange(len(rows)), np.zeros(len(rows), np.int64)
    columns: list[Coded] = [
        ([question.id for question in questions], each),
        ([question.image_id for question in questions], each),
        (["cross-image"], first),
        ([""], first),
        ([question.text for question in questions], each),
        (answers, each),
    ]
    asker.answers_file.add(columns, battery.full_score[rows])
    return Group(questions[0].text, answers, battery.accuracy[rows, 0])


def _sampled(
    asker: Asker, questions: Sequence[Question], image_ids: Sequence[Id], random: np.random.Generator
) -> list[Group]:
    distinct = list({cross_image.question_key(question.text): question for question in questions}.values())
    chosen = [distinct[i] for i in random.permutation(len(distinct))[:_SAMPLED_QUESTIONS]]
    others: dict[Id, list[Id]] = {}
    for start in range(0, len(chosen), _QUESTIONS_PER_DRAW):
        draw = [image_ids[i] for i in random.choice(len(image_ids), MIN_IMAGES + 1, replace=False)]
        for question in chosen[start : start + _QUESTIONS_PER_DRAW]:
            others[question.id] = [each for each in draw if str(each) != str(question.image_id)][:MIN_IMAGES]

    image = asker.images.image
    items = (Item(q.text, image(q.image_id), [image(each) for each in others[q.id]]) for q in chosen)
    groups = []
    for asked, table in asker.tables("across images", chosen, items, ["cross-image"]):
        for error in table.errors.values():  # every image here has been answered on before
            raise error
        # Each item has its unaltered row, then a row for each other image.
        row_ids = [each for question in asked for each in (question.image_id, *others[question.id])]
        crossed = table.label > 0
        asker.answers_file.add_table(table, [q.id for q in asked], (row_ids, np.arange(len(row_ids))), crossed)
        for question, answers in zip(asked, table.answer[crossed].reshape(-1, MIN_IMAGES).tolist(), strict=True):
            groups.append(Group(question.text, [table.answers[a] for a in answers], np.full(MIN_IMAGES, np.nan)))
    return groups
