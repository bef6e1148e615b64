"""answers.parquet, written batch by batch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vqaprobe.results import ProbeTable
from vqaprobe_core.arrays import Floats, Indices
from vqaprobe_core.datasets import Question
from vqaprobe_core.datasets.question import Id

_ROW_GROUP = 1 << 18

Coded = tuple[Sequence[Id], Indices]  # values, and each row's index into them


class AnswersFile:
    def __init__(self, path: Path, questions: Sequence[Question]) -> None:
        ids = {
            "question_id": _id_type([q.id for q in questions]),
            "image_id": _id_type([q.image_id for q in questions]),
        }
        texts = dict.fromkeys(("probe", "variant", "text", "answer"), pa.string())
        self._schema = pa.schema(ids | texts | {"score": pa.float32()})
        self._writer = pq.ParquetWriter(path, self._schema, compression="zstd")
        self._batches: list[pa.RecordBatch] = []

    def add_table(
        self, table: ProbeTable, question_ids: Sequence[Id], image_id: Coded, rows: np.ndarray | slice
    ) -> None:
        probes, variants = zip(*table.labels, strict=True)
        columns: list[Coded] = [
            (question_ids, table.item),
            image_id,
            (probes, table.label),
            (variants, table.label),
            (table.texts, table.text),
            (table.answers, table.answer[:, 0]),
        ]
        self.add([(values, codes[rows]) for values, codes in columns], table.score[rows, 0])

    def add(self, columns: Sequence[Coded], score: Floats) -> None:
        """`columns` follow the file's order: question_id, image_id, probe, variant, text, answer."""
        arrays = [
            pa.array(list(map(str, values)) if kind == pa.string() else values, kind).take(codes)
            for (values, codes), kind in zip(columns, self._schema.types[:-1], strict=True)
        ]
        self._batches.append(pa.record_batch([*arrays, pa.array(score)], self._schema))
        if sum(map(len, self._batches)) >= _ROW_GROUP:
            self._flush()

    def close(self) -> None:
        with self._writer:
            self._flush()

    def _flush(self) -> None:
        batches, self._batches = self._batches, []
        if batches:
            self._writer.write_table(pa.Table.from_batches(batches))


def _id_type(ids: Sequence[Id]) -> pa.DataType:
    return pa.int64() if all(isinstance(each, int) and abs(each) < 1 << 63 for each in ids) else pa.string()
