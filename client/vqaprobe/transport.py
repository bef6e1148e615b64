"""The blocking client's calls: several in flight, spread over the replicas, and repeated where that can help."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import grpc

from vqaprobe.replicas import Replicas, Retries

T = TypeVar("T")


class Exchange(Protocol):
    def reply(self) -> Any: ...

    def cancel(self) -> None: ...


@dataclass(frozen=True)
class Transport:
    replicas: Replicas
    timeout: float | None
    retry_seconds: float

    def start(self, method: str, request: Any) -> Exchange:
        return _Call(self, method, request)

    def reply(self, method: str, request: Any) -> Any:
        exchange = self.start(method, request)
        try:
            return exchange.reply()
        finally:
            exchange.cancel()

    def replies(self, method: str, requests: Iterable[tuple[T, Any]]) -> Iterator[tuple[T, Any]]:
        """In order, each with the value that came with its request."""
        started: deque[tuple[T, Exchange]] = deque()

        def oldest() -> tuple[T, Any]:
            reply = started[0][1].reply()
            self.replicas.learn_from(reply)
            return started.popleft()[0], reply

        try:
            for value, request in requests:
                started.append((value, self.start(method, request)))
                if len(started) >= self.replicas.in_flight:
                    yield oldest()
            while started:
                yield oldest()
        finally:
            for _, exchange in started:
                exchange.cancel()


class _Call:
    def __init__(self, transport: Transport, method: str, request: Any) -> None:
        self._transport, self._method, self._request = transport, method, request
        self._send(transport.timeout)

    def reply(self) -> Any:
        transport = self._transport
        retries = Retries(transport.replicas, transport.timeout, transport.retry_seconds)
        while True:
            try:
                return self._future.result()
            except grpc.RpcError as error:
                failure = self._replica.failed(error)
            time.sleep(retries.pause_after(failure))
            self._send(retries.seconds_left())

    def cancel(self) -> None:
        self._future.cancel()

    def _send(self, timeout: float | None) -> None:
        self._replica = replica = self._transport.replicas.choose()
        method = getattr(replica.stub, self._method)
        self._future = replica.start(method.future(self._request, timeout, replica.endpoint.metadata))
