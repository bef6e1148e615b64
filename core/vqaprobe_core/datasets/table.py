"""One CSV or TSV table with a row per question."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

import duckdb

from vqaprobe_core.datasets.question import Id, Question
from vqaprobe_core.errors import VqaProbeError, first_line

_COLUMNS = ("question_id", "image_id", "question", "answer", "answer_type")
_REQUIRED = ("image_id", "question")
_NEEDS = "it needs UTF-8, closed quotes around cells with a separator, and one kind of line end"
_TITLE_ROWS = 10  # the most that may stand above the header
_SWALLOWED_ROW = re.compile(r"\n[^\s,;|]*[,;|\t]")
_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
# Quotes and comments are not guessed, since questions hold ' and #. Strict mode stays on: without it, DuckDB
# drops a row's extra cells silently.
_QUERY = """
    FROM read_csv(?, header = false, all_varchar = true, sample_size = -1, null_padding = true, parallel = false,
                  quote = '"', escape = '"', comment = '')
"""


def read_table(path: Path) -> list[Question]:
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            raw_rows = database.execute(_QUERY, [glob.escape(str(path.resolve()))]).fetchall()
    except duckdb.Error as error:
        raise VqaProbeError(f"cannot read {path} ({_NEEDS}): {first_line(error)}") from None
    rows = [row for row in ([(cell or "").strip() for cell in row] for row in raw_rows) if any(row)]
    if not rows:
        return []
    if len(rows[0]) == 1:  # what DuckDB falls back on when no separator parses
        raise VqaProbeError(f"cannot split {path} into columns ({_NEEDS})")
    start = _header_row(rows[: _TITLE_ROWS + 1], path)
    names, rows = _names(rows[start]), rows[start + 1 :]
    width = max(position + 1 for position, name in enumerate(names) if name)
    for number, row in enumerate(rows, start=1):
        if any("\n" in cell and _SWALLOWED_ROW.search(cell) for cell in row):
            raise VqaProbeError(f"row {number} of {path} seems to run on into the next rows: it has a stray quote")
        if any(row[width:]):
            cells = [cell for cell in row if cell]
            raise VqaProbeError(f"row {number} of {path} has more cells than the header, so it lacks quotes: {cells}")
    ids, image_ids, texts, answers, types = (
        _without_added_points([row[names.index(name)] for row in rows]) if name in names else [""] * len(rows)
        for name in _COLUMNS
    )
    question_ids = map(_as_id, ids) if "question_id" in names else range(len(rows))
    references = [(answer,) if answer else () for answer in answers]
    return list(map(Question, question_ids, map(_as_id, image_ids), texts, references, types))


def _names(row: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in row]


def _header_row(rows: Sequence[Sequence[str]], path: Path) -> int:
    position = max(range(len(rows)), key=lambda row: len(set(_REQUIRED) & set(_names(rows[row]))))
    names = _names(rows[position])
    for name in _COLUMNS:
        if names.count(name) > 1:
            raise VqaProbeError(f"{path} has the column {name!r} twice")
        if name in _REQUIRED and name not in names:
            raise VqaProbeError(f"{path} has no column {name!r}; it has {', '.join(map(repr, rows[position]))}")
    return position


def _without_added_points(column: list[str]) -> list[str]:
    """pandas writes 2 as 2.0 all the way down a numeric column that has a gap."""
    if all(_DECIMAL.fullmatch(cell) for cell in column if cell):
        return [cell.removesuffix(".0") for cell in column]
    return column


def _as_id(cell: str) -> Id:
    return int(cell) if _INTEGER.fullmatch(cell) else cell
