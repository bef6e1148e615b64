"""The asyncio client. Each method is the twin of the one in `Client`."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import Any, Self

import grpc

from vqaprobe.batches import Batch, batches
from vqaprobe.channel import Tls
from vqaprobe.items import ImageInput, Item
from vqaprobe.replicas import RETRY_SECONDS, Replicas, Retries
from vqaprobe.results import ProbeResult, ProbeTable, SensitivityResult, sensitivity_results, unless_failed
from vqaprobe_core.settings import NEIGHBOURS
from vqaprobe_proto import probe_pb2 as wire

_CALLS = 128  # at once; further ones wait here, since the server refuses calls past its limit


class AsyncClient:
    def __init__(
        self,
        address: str | Iterable[str] = "localhost:50051",
        timeout: float | None = None,
        *,
        token: str | None = None,
        tls: Tls | bool | None = None,
        retry_seconds: float = RETRY_SECONDS,
    ) -> None:
        self._replicas = Replicas(address, token, tls, grpc.aio)
        self._timeout, self._retry_seconds = timeout, retry_seconds
        self._calls = asyncio.Semaphore(_CALLS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        for replica in self._replicas.all:
            await replica.channel.close(None)

    async def info(self) -> wire.InfoResponse:
        info: wire.InfoResponse = await self._call("Info", wire.InfoRequest())
        return info

    async def probe(
        self,
        model: str,
        question: str,
        image: ImageInput,
        probes: Sequence[str] = (),
        *,
        other_images: Sequence[ImageInput] = (),
        relevant_regions: Sequence[int] = (),
        top_k: int = 1,
        neighbours: int = NEIGHBOURS,
    ) -> ProbeResult:
        results = self.probe_many(
            model,
            [Item(question, image, other_images, relevant_regions=relevant_regions)],
            probes,
            top_k=top_k,
            neighbours=neighbours,
        )
        (result,) = [result async for result in results]
        return unless_failed(result)

    async def probe_many(
        self,
        model: str,
        items: Iterable[Item],
        probes: Sequence[str] = (),
        *,
        top_k: int = 1,
        neighbours: int = NEIGHBOURS,
    ) -> AsyncIterator[ProbeResult]:
        async for table in self.probe_tables(model, items, probes, top_k=top_k, neighbours=neighbours):
            for result in table.results():
                yield result

    async def probe_tables(
        self,
        model: str,
        items: Iterable[Item],
        probes: Sequence[str] = (),
        *,
        top_k: int = 1,
        neighbours: int = NEIGHBOURS,
        batch_items: int = 0,
    ) -> AsyncIterator[ProbeTable]:
        replies = self._replies(
            "Probe", batches(items, batch_items), lambda batch: batch.probe_request(model, probes, top_k, neighbours)
        )
        async with aclosing(replies):
            async for batch, response in replies:
                yield ProbeTable(batch, response)

    async def sensitivity(
        self,
        model: str,
        question: str,
        image: ImageInput,
        answers: Sequence[str] = (),
        *,
        top_k: int = 1,
        on_logits: bool = False,
        times_input: bool = False,
    ) -> SensitivityResult:
        items = [Item(question, image, answers=answers)]
        (result,) = [
            result
            async for result in self.sensitivity_many(
                model, items, top_k=top_k, on_logits=on_logits, times_input=times_input
            )
        ]
        return unless_failed(result)

    async def sensitivity_many(
        self, model: str, items: Iterable[Item], *, top_k: int = 1, on_logits: bool = False, times_input: bool = False
    ) -> AsyncIterator[SensitivityResult]:
        replies = self._replies(
            "Sensitivity", batches(items), lambda batch: batch.sensitivity_request(model, top_k, on_logits, times_input)
        )
        async with aclosing(replies):
            async for batch, response in replies:
                for result in sensitivity_results(batch, response):
                    yield result

    async def _replies(
        self, method: str, packed: Iterator[Batch], request: Callable[[Batch], object]
    ) -> AsyncGenerator[tuple[Batch, Any], None]:
        calls: deque[tuple[Batch, asyncio.Task[Any]]] = deque()

        async def oldest() -> tuple[Batch, Any]:
            batch, call = calls.popleft()
            self._replicas.learn_from(reply := await call)
            return batch, reply

        try:
            async for batch in _in_thread(packed):
                calls.append((batch, asyncio.create_task(self._call(method, request(batch)))))
                if len(calls) >= self._replicas.in_flight:
                    yield await oldest()
            while calls:
                yield await oldest()
        finally:
            for _, call in calls:
                call.cancel()
            await asyncio.gather(*(call for _, call in calls), return_exceptions=True)

    async def _call(self, method: str, request: object) -> Any:
        async with self._calls:
            retries = Retries(self._replicas, self._timeout, self._retry_seconds)
            while True:
                replica = self._replicas.choose()
                send, metadata = getattr(replica.stub, method), replica.endpoint.metadata
                try:
                    return await replica.start(send(request, timeout=retries.seconds_left(), metadata=metadata))
                except grpc.RpcError as error:
                    failure = replica.failed(error)
                await asyncio.sleep(retries.pause_after(failure))


async def _in_thread(packed: Iterator[Batch]) -> AsyncIterator[Batch]:
    """Packing reads files, so it stays off the event loop."""
    while batch := await asyncio.to_thread(next, packed, None):
        yield batch
