"""Choosing a server for each call, and deciding when a failed call is made again. Both clients use this."""

import random
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import grpc

from vqaprobe.channel import Endpoint, Tls
from vqaprobe_core.errors import OverloadedError, ReplacedError, UnavailableError, VqaProbeError
from vqaprobe_proto.probe_pb2_grpc import VqaProbeStub

RETRY_SECONDS = 2.0  # enough to reconnect to another replica in a rollout
_IN_FLIGHT, _MOST_WORKERS = 3, 64  # batches for each server, so that none waits for its next, and one for each worker
_AVOIDED_SECONDS = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_TRIES_PER_SERVER = 4  # to find a revision, since gRPC picks among a name's addresses itself


@dataclass(eq=False)
class Replica:
    endpoint: Endpoint
    channel: Any
    stub: VqaProbeStub
    calls: set[object] = field(default_factory=set)
    avoided_until: float = 0

    def start(self, call: Any) -> Any:
        self.calls.add(call)
        call.add_done_callback(self.calls.discard)
        return call

    def failed(self, error: grpc.RpcError) -> VqaProbeError:
        translated = self.endpoint.translated(error)
        if isinstance(translated, OverloadedError | UnavailableError | ReplacedError):
            self.avoided_until = time.monotonic() + getattr(translated, "retry_seconds", _AVOIDED_SECONDS)
        return translated


class Replicas:
    def __init__(self, addresses: str | Iterable[str], token: str | None, tls: Tls | bool | None, api: Any) -> None:
        listed = addresses if isinstance(addresses, str) else ",".join(addresses)
        names = dict.fromkeys(filter(None, map(str.strip, listed.split(","))))
        if not names:
            raise VqaProbeError("the server's address is empty")
        self.all: list[Replica] = []
        self._workers = 0
        for endpoint in [Endpoint(name, token, tls) for name in names]:
            channel = endpoint.open(api)
            self.all.append(Replica(endpoint, channel, VqaProbeStub(channel)))

    @cached_property
    def servers(self) -> int:
        return sum(replica.endpoint.count_servers() for replica in self.all)

    @property
    def in_flight(self) -> int:
        """How many batches to have under way."""
        return (_IN_FLIGHT + self._workers) * self.servers

    def learn_from(self, reply: object) -> None:
        self._workers = min(getattr(reply, "workers", self._workers), _MOST_WORKERS)

    def choose(self) -> Replica:
        """The least busy of those that have not just failed, or else the one that failed longest ago."""
        now = time.monotonic()
        return min(self.all, key=lambda replica: (max(now, replica.avoided_until), len(replica.calls)))


class Retries:
    """For one call. Every call can be repeated, since the server keeps no state."""

    def __init__(self, replicas: Replicas, timeout: float | None, retry_seconds: float) -> None:
        self._replicas, self._retry_seconds = replicas, retry_seconds
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._failures = self._misses = 0
        self._unavailable_until: float | None = None

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def pause_after(self, error: VqaProbeError) -> float:
        """Seconds to wait before the next try. Raises the error where there should be none."""
        now, servers = time.monotonic(), self._replicas.servers
        pause: float = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(self._failures, 10)) * random.uniform(0.5, 1)
        self._failures += 1
        if not isinstance(error, ReplacedError):  # that server may have the revision, so the search starts anew
            self._misses = 0
        if isinstance(error, OverloadedError):
            pause, self._unavailable_until = max(pause, error.retry_seconds / servers), None
        elif isinstance(error, UnavailableError):
            self._unavailable_until = self._unavailable_until or now + self._retry_seconds
            if now >= self._unavailable_until and self._failures >= servers:
                raise error
        elif isinstance(error, ReplacedError) and self._misses < _TRIES_PER_SERVER * (servers - 1):
            self._misses, pause = self._misses + 1, _FIRST_PAUSE
        else:
            raise error
        if self._deadline is not None and now + pause + _FIRST_PAUSE >= self._deadline:
            raise error
        return pause
