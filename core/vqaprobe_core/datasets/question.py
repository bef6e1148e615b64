"""One question of a data set."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from vqaprobe_core.errors import VqaProbeError

Id = int | str


class Question(msgspec.Struct, gc=False):
    id: Id
    image_id: Id
    text: str
    references: tuple[str, ...] = ()
    answer_type: str = ""

    def sort_key(self) -> tuple[str, str, tuple[str, ...], str]:
        """By image, in an order that the file's does not affect. The id comes last, since it may be a row number."""
        return str(self.image_id), self.text, self.references, str(self.id)


def require_distinct_ids(ids: Iterable[Id], path: Path) -> None:
    for question_id, count in Counter(map(str, ids)).most_common(1):
        if count > 1:
            raise VqaProbeError(f"{path} has question id {question_id} {count} times")
