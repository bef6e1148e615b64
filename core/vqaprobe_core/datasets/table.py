"""One CSV or TSV table with a row per question."""

import glob
import re
from pathlib import Path

import duckdb

from vqaprobe_core.datasets.question import Id, Question
from vqaprobe_core.errors import VqaProbeError, first_line

_COLUMNS = ("question_id", "image_id", "question", "answer", "answer_type")
_REQUIRED = ("image_id", "question")
_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")


def read_table(path: Path) -> list[Question]:
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            table = database.read_csv(glob.escape(str(path.resolve())), header=True, all_varchar=True)
            names, rows = table.columns, table.fetchall()
    except duckdb.Error as error:
        raise VqaProbeError(f"cannot read {path}: {first_line(error)}") from None
    positions = {re.sub(r"[\s-]+", "_", name.strip().lower()): i for i, name in enumerate(names)}
    for name in _REQUIRED:
        if name not in positions:
            raise VqaProbeError(f"{path} has no column {name!r}; it has {', '.join(map(repr, names))}")
    columns = [positions.get(name) for name in _COLUMNS]
    questions: list[Question] = []
    for row in rows:
        cells = ["" if column is None else (row[column] or "").strip() for column in columns]
        question_id, image_id, text, answer, answer_type = cells
        if any(cells):
            known_id = _as_id(question_id) if "question_id" in positions else len(questions)
            questions.append(Question(known_id, _as_id(image_id), text, (answer,) if answer else (), answer_type))
    return questions


def _as_id(cell: str) -> Id:
    return int(cell) if _INTEGER.fullmatch(cell) else cell
