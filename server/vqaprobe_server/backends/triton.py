"""Graphs on a Triton server, over gRPC, with the bulky input in shared memory where that works."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from google.protobuf import json_format, text_format
from tritonclient.grpc import InferenceServerClient, InferInput, InferRequestedOutput, InferResult, model_config_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import REPOSITORY, Bundle
from vqaprobe_core.errors import NotFoundError, UnavailableError, VqaProbeError, first_line
from vqaprobe_server.backends.shared_memory import Region, RegionPool

_log = logging.getLogger(__name__)

_SHARED_FROM_BYTES = 1 << 16  # smaller tensors travel faster in the message
_CONTROL_SECONDS, _INFERENCE_SECONDS = 10, 300
_UNREACHABLE = ("StatusCode.UNAVAILABLE", "StatusCode.DEADLINE_EXCEEDED", "StatusCode.CANCELLED")
_CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class _Registry:
    def __init__(self, client: InferenceServerClient) -> None:
        self._client = client

    def register(self, name: str, key: str, size: int) -> None:
        self._client.register_system_shared_memory(name, key, size, client_timeout=_CONTROL_SECONDS)

    def unregister(self, name: str) -> None:
        with suppress(InferenceServerException):  # a Triton that is gone holds nothing
            self._client.unregister_system_shared_memory(name, client_timeout=_CONTROL_SECONDS)

    def names(self) -> list[str]:
        return list(self._client.get_system_shared_memory_status(client_timeout=_CONTROL_SECONDS).regions)


class TritonBackend:
    local, queues = False, True

    def __init__(self, address: str) -> None:
        self._address = address
        self._client = InferenceServerClient(address, channel_args=_CHANNEL)
        self._regions = RegionPool(_Registry(self._client))
        self._shares_memory = True
        self._sent: set[str] = set()  # graphs that Triton has from us, not from its repository
        self._cancelled: set[str] = set()  # graphs with a cancelled call that Triton may still be running
        self._starting = threading.Lock()  # async_infer keeps its call in an attribute

    @property
    def name(self) -> str:
        return "triton (shared memory)" if self._shares_memory else "triton"

    def load(self, bundle: Bundle) -> str:
        with self._reaching():
            for graph in self._missing(bundle):
                self._send(bundle, graph)
            if region := self._region(_SHARED_FROM_BYTES):
                self._regions.give_back(region)
                self._regions.sweep()
            answer = bundle.manifest.triton_name("answer")
            instances = self._client.get_model_config(answer, client_timeout=_CONTROL_SECONDS).config.instance_group
        return "cuda" if any(group.kind == group.KIND_GPU for group in instances) else "cpu"

    def feeder(self, bundle: Bundle, graph: str) -> None:
        return None

    def serves(self, bundle: Bundle) -> bool:
        with self._reaching():
            return not self._missing(bundle)

    def keep_only(self, bundles: Sequence[Bundle]) -> None:
        kept = {bundle.manifest.triton_name(graph) for bundle in bundles for graph in bundle.manifest.graphs}
        for name in self._sent - kept:
            self._sent.discard(name)
            with suppress(InferenceServerException):
                self._client.unload_model(name, client_timeout=_CONTROL_SECONDS)

    def run(
        self, bundle: Bundle, graph: str, inputs: Tensors, outputs: Sequence[str], abandoned: Future[None]
    ) -> Tensors:
        name = bundle.manifest.triton_name(graph)
        with self._reaching():
            try:
                return self.infer(name, inputs, outputs, abandoned)
            except InferenceServerException as error:
                if "shared memory" not in error.message():
                    raise
                self._regions.clear()  # a restarted Triton has forgotten them
                return self.infer(name, inputs, outputs, abandoned)

    def close(self) -> None:
        self._regions.close()
        self._client.close()

    def _missing(self, bundle: Bundle) -> list[str]:
        """A graph's name holds the bundle's hash, so a ready model is this very model."""
        ready, name = self._client.is_model_ready, bundle.manifest.triton_name
        return [graph for graph in bundle.manifest.graphs if not ready(name(graph), client_timeout=_CONTROL_SECONDS)]

    def _send(self, bundle: Bundle, graph: str) -> None:
        name, path = bundle.manifest.triton_name(graph), bundle.graph_path(graph)
        try:
            config = text_format.Parse((path.parents[1] / "config.pbtxt").read_text(), model_config_pb2.ModelConfig())
            files = {f"file:1/{path.name}": path.read_bytes()}
        except (OSError, text_format.ParseError) as error:
            raise VqaProbeError(f"cannot load {name}: {first_line(error)}") from None
        config_json = json_format.MessageToJson(config, preserving_proto_field_name=True)
        try:
            self._client.load_model(name, config=config_json, files=files, client_timeout=_INFERENCE_SECONDS)
        except InferenceServerException as error:
            if "explicit model load" in error.message():
                raise NotFoundError(
                    f"Triton at {self._address} does not serve {name}: start it with "
                    f"--model-repository={bundle.path / REPOSITORY}, or with --model-control-mode=explicit"
                ) from None
            if error.status() in _UNREACHABLE:
                raise
            raise VqaProbeError(f"Triton at {self._address} cannot load {name}: {first_line(error)}") from None
        self._sent.add(name)

    def infer(self, model: str, inputs: Tensors, outputs: Sequence[str], abandoned: Future[None]) -> Tensors:
        # Never indices: a cancelled call may read its region late, and a bad index poisons a GPU.
        largest = max(inputs.values(), key=lambda array: 0 if array.dtype == np.int64 else array.nbytes)
        region = self._region(largest.nbytes) if largest.nbytes >= _SHARED_FROM_BYTES else None
        tensors = []
        for name, array in inputs.items():
            tensors.append(InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
            if region and array is largest:
                region.bytes[: array.nbytes] = array.reshape(-1).view(np.uint8)
                tensors[-1].set_shared_memory(region.name, array.nbytes)
            else:
                tensors[-1].set_data_from_numpy(array)
        try:
            result = self._cancellable_call(model, tensors, outputs, abandoned)
        finally:
            if region:
                self._regions.give_back(region)
        return {name: result.as_numpy(name) for name in outputs}

    def _cancellable_call(
        self, model: str, tensors: list[InferInput], outputs: Sequence[str], abandoned: Future[None]
    ) -> InferResult:
        """Triton may run a cancelled call all the same. So a second one is cancelled only after a later call
        has come back, or callers that keep giving up would build a queue inside Triton."""
        ended: Future[None] = Future()
        outcome: list[Any] = []  # apart from `ended`, which `abandoned` keeps alive

        def finish(result: InferResult | None, error: InferenceServerException | None) -> None:
            outcome.append(error or result)
            with suppress(InvalidStateError):
                ended.set_result(None)

        def cancel(_: object) -> None:
            with self._starting:
                if model not in self._cancelled and ended.cancel():
                    self._cancelled.add(model)

        wanted = [InferRequestedOutput(name) for name in outputs]
        with self._starting:
            follows_cancelled = model in self._cancelled
            call = self._client.async_infer(model, tensors, finish, outputs=wanted, client_timeout=_INFERENCE_SECONDS)
        abandoned.add_done_callback(cancel)
        try:
            ended.result()
        except CancelledError:
            call.cancel()
            raise
        if follows_cancelled:
            self._cancelled.discard(model)
        if isinstance(outcome[0], Exception):
            raise outcome.pop()
        return outcome.pop()

    def _region(self, size: int) -> Region | None:
        if self._shares_memory:
            try:
                return self._regions.take(size)
            except (InferenceServerException, OSError) as error:
                if isinstance(error, InferenceServerException) and error.status() in _UNREACHABLE:
                    raise
                self._shares_memory = False
                _log.warning("no shared memory with Triton, so features go over gRPC: %s", first_line(error))
        return None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            if error.status() in (*_UNREACHABLE, "StatusCode.NOT_FOUND"):
                raise UnavailableError(f"Triton at {self._address} is not available: {first_line(error)}") from None
            _log.error("Triton failed", extra={"reason": first_line(error)})  # it has seen numbers, never words
            raise
