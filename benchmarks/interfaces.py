"""The same battery through each interface. Each gives the answers' indices, without the unaltered questions'."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import grpc
import numpy as np

from vqaprobe import Client, ImageId, Item
from vqaprobe_core.datasets import Question
from vqaprobe_proto import probe_pb2 as wire
from vqaprobe_proto.probe_pb2_grpc import VqaProbeStub

PROBES = ["partial", "pos-drop"]
_STREAMED_IMAGES = 128


@dataclass(frozen=True)
class Battery:
    address: str
    questions: Sequence[Question]
    stores: Iterator[str]  # the next one's id for each run
    answers: dict[str, int]
    model: str = "model"

    def by_interface(self) -> dict[str, Callable[[], Sequence[int]]]:
        return {"": self.results, ", `probe_tables`": self.tables, ", raw `ProbeStream`": self.stream}

    def results(self) -> list[int]:
        with Client(self.address) as client:
            results = client.probe_many(self.model, self._items(), PROBES)
            return [self.answers[variant.answer] for result in results for variant in result.variants[1:]]

    def tables(self) -> list[int]:
        with Client(self.address) as client:
            tables = client.probe_tables(self.model, self._items(), PROBES)
            return self._indices((table.answers, table.answer[:, 0], table.label) for table in tables)

    def stream(self) -> list[int]:
        with grpc.insecure_channel(self.address) as channel:
            replies = VqaProbeStub(channel).ProbeStream(self._requests())
            return self._indices((reply.answers, np.array(reply.answer), np.array(reply.label)) for reply in replies)

    def _indices(self, replies: Iterable[tuple[Sequence[str], np.ndarray, np.ndarray]]) -> list[int]:
        indices: list[int] = []
        for answers, answer, label in replies:
            indices += np.array([self.answers[each] for each in answers])[answer[label > 0]].tolist()
        return indices

    def _items(self) -> Iterator[Item]:
        store = next(self.stores)
        return (Item(question.text, ImageId(question.image_id, store)) for question in self.questions)

    def _requests(self) -> Iterator[wire.ProbeRequest]:
        store, request = next(self.stores), wire.ProbeRequest(model=self.model, probes=PROBES)
        for image, questions in itertools.groupby(self.questions, lambda question: question.image_id):
            if len(request.images) == _STREAMED_IMAGES:
                yield request
                request = wire.ProbeRequest(model=self.model, probes=PROBES)
            request.items.extend(wire.ProbeItem(question=q.text, image=len(request.images)) for q in questions)
            request.images.add(id=str(image), store=store)
        yield request
