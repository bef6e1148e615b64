"""Putting a data set's questions to the server, and keeping what the analyses need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from vqaprobe.analyses.battery import Battery
from vqaprobe.analyses.sensitivity import Concentration
from vqaprobe.auditing.answers_file import AnswersFile
from vqaprobe.client import Client
from vqaprobe.image_source import ImageSource
from vqaprobe.items import Item
from vqaprobe.results import ProbeTable, unless_failed
from vqaprobe_core.arrays import Indices
from vqaprobe_core.datasets import Question
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.scoring import accuracies
from vqaprobe_proto import probe_pb2 as wire


@dataclass
class Asker:
    client: Client
    model: wire.ModelInfo
    images: ImageSource
    answers_file: AnswersFile
    failures: list[tuple[Question, str]] = field(default_factory=list)

    def tables(
        self, title: str, questions: Sequence[Question], probes: Sequence[str]
    ) -> Iterator[tuple[Sequence[Question], ProbeTable]]:
        """Each batch's questions with its table."""
        items = (Item(question.text, self.images.image(question.image_id)) for question in questions)
        start = 0
        with tqdm(desc=title, total=len(questions), unit=" questions", disable=None) as bar:
            for table in self.client.probe_tables(self.model.name, items, probes):
                if table.model_hash != self.model.hash:
                    raise VqaProbeError(f"model {self.model.name!r} was replaced on the server during the audit")
                yield questions[start : start + len(table.items)], table
                start += len(table.items)
                bar.update(len(table.items))

    def battery(
        self, questions: Sequence[Question], probes: Sequence[str], scorer: str, concentration: Concentration | None
    ) -> Battery:
        questions = list(self._with_images(questions))
        answered: list[Question] = []
        vocabulary: dict[str, int] = {}
        parts = []
        for asked, table in self.tables("probing", questions, probes):
            self.failures += [(asked[item], str(error)) for item, error in table.errors.items()]
            kept = [item for item in range(len(asked)) if item not in table.errors]
            answered += [asked[item] for item in kept]
            self.answers_file.add_table(table, asked)
            labels = table.labels
            codes = np.array([vocabulary.setdefault(answer, len(vocabulary)) for answer in table.answers], np.int64)
            text = table.text.reshape(len(kept), len(labels))
            parts.append(
                (codes[table.answer].reshape(text.shape), text != text[:, :1], table.score[table.label == 0, 0])
            )
            if concentration:  # at once, while the server still has these photographs' features
                results = self.client.sensitivity_many(self.model.name, [table.items[item] for item in kept])
                for result in results:
                    concentration.add(unless_failed(result).sensitivities[0])
        if not answered:
            question, message = self.failures[0]
            raise VqaProbeError(f"no question could be answered; question {question.id}: {message}")
        answer, altered, full_score = map(np.concatenate, zip(*parts, strict=True))
        accuracy = _accuracy(answered, list(vocabulary), answer, scorer)
        return Battery(answered, labels, list(vocabulary), answer, altered, accuracy, full_score)

    def _with_images(self, questions: Sequence[Question]) -> Iterator[Question]:
        for question in questions:
            try:
                self.images.image(question.image_id)
                yield question
            except VqaProbeError as error:
                self.failures.append((question, str(error)))


def _accuracy(questions: Sequence[Question], answers: Sequence[str], answer: Indices, scorer: str) -> np.ndarray:
    accuracy = np.full(answer.shape, np.nan)
    if rows := [row for row, question in enumerate(questions) if question.references]:
        given = np.array(answers, dtype=object)[answer[rows]].tolist()
        accuracy[rows] = accuracies(given, [questions[row].references for row in rows], scorer)
    return accuracy
