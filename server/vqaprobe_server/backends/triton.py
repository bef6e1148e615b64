"""Graphs on a Triton server, over gRPC, with the bulky input in shared memory where that works."""

import logging
import mmap
import os
import tempfile
import uuid
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from tritonclient.grpc import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import REPOSITORY, Bundle
from vqaprobe_core.errors import NotFoundError, UnavailableError, first_line

_log = logging.getLogger(__name__)

_SHARED_FROM_BYTES = 1 << 16  # smaller tensors travel faster in the message
_CONTROL_SECONDS, _INFERENCE_SECONDS = 10, 300
_UNREACHABLE = ("StatusCode.UNAVAILABLE", "StatusCode.DEADLINE_EXCEEDED")
_CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class _Region:
    """Memory that this process and Triton both map."""

    def __init__(self, client: InferenceServerClient, size: int) -> None:
        self.name = f"vqaprobe-{uuid.uuid4().hex}"
        # The file goes as soon as Triton has mapped it, so a crash leaves none behind.
        with tempfile.NamedTemporaryFile(dir="/dev/shm", prefix="vqaprobe-") as file:
            os.posix_fallocate(file.fileno(), 0, size)  # a full /dev/shm fails here, not with SIGBUS later
            self.bytes = np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
            key = "/" + Path(file.name).name
            client.register_system_shared_memory(self.name, key, size, client_timeout=_CONTROL_SECONDS)


class TritonBackend:
    def __init__(self, address: str) -> None:
        self._address = address
        self._client = InferenceServerClient(address, channel_args=_CHANNEL)
        self._free_regions: deque[_Region] = deque()
        self._shares_memory = True

    @property
    def name(self) -> str:
        return "triton (shared memory)" if self._shares_memory else "triton"

    def load(self, bundle: Bundle) -> str:
        try:
            # The name holds the bundle's hash, so a ready model is this very model.
            for name in map(bundle.manifest.triton_name, bundle.manifest.graphs):
                if not self._client.is_model_ready(name, client_timeout=_CONTROL_SECONDS):
                    raise NotFoundError(
                        f"Triton at {self._address} does not serve {name}: "
                        f"start it with --model-repository={bundle.path / REPOSITORY}"
                    )
            if region := self._region(_SHARED_FROM_BYTES):
                self._free_regions.append(region)
            answer = bundle.manifest.triton_name("answer")
            instances = self._client.get_model_config(answer, client_timeout=_CONTROL_SECONDS).config.instance_group
        except InferenceServerException as error:
            raise self._unavailable(error) from None
        return "cuda" if any(group.kind == group.KIND_GPU for group in instances) else "cpu"

    def run(self, bundle: Bundle, graph: str, inputs: Tensors, outputs: Sequence[str]) -> Tensors:
        name = bundle.manifest.triton_name(graph)
        try:
            try:
                return self._infer(name, inputs, outputs)
            except InferenceServerException as error:
                if "shared memory" not in error.message():
                    raise
                self._drop_regions()  # a restarted Triton has forgotten them
                return self._infer(name, inputs, outputs)
        except InferenceServerException as error:
            if error.status() in (*_UNREACHABLE, "StatusCode.NOT_FOUND"):
                raise self._unavailable(error) from None
            raise

    def close(self) -> None:
        self._drop_regions()
        self._client.close()

    def _drop_regions(self) -> None:
        with suppress(IndexError):
            while True:
                self._unregister(self._free_regions.pop())

    def _infer(self, model: str, inputs: Tensors, outputs: Sequence[str]) -> Tensors:
        largest = max(inputs.values(), key=lambda array: array.nbytes)
        region = self._region(largest.nbytes) if largest.nbytes >= _SHARED_FROM_BYTES else None
        tensors = []
        for name, array in inputs.items():
            tensors.append(InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
            if region and array is largest:
                region.bytes[: array.nbytes] = array.reshape(-1).view(np.uint8)
                tensors[-1].set_shared_memory(region.name, array.nbytes)
            else:
                tensors[-1].set_data_from_numpy(array)
        wanted = [InferRequestedOutput(name) for name in outputs]
        try:
            result = self._client.infer(model, tensors, outputs=wanted, client_timeout=_INFERENCE_SECONDS)
        finally:
            if region:
                self._free_regions.append(region)
        return {name: result.as_numpy(name) for name in outputs}

    def _region(self, size: int) -> _Region | None:
        with suppress(IndexError):
            region = self._free_regions.pop()
            if len(region.bytes) >= size:
                return region
            self._unregister(region)
        if self._shares_memory:
            try:
                return _Region(self._client, 1 << (size - 1).bit_length())
            except (InferenceServerException, OSError) as error:
                if isinstance(error, InferenceServerException) and error.status() in _UNREACHABLE:
                    raise
                self._shares_memory = False
                _log.warning("no shared memory with Triton, so features go over gRPC: %s", first_line(error))
        return None

    def _unregister(self, region: _Region) -> None:
        with suppress(InferenceServerException):  # a Triton that is gone holds nothing
            self._client.unregister_system_shared_memory(region.name, client_timeout=_CONTROL_SECONDS)

    def _unavailable(self, error: InferenceServerException) -> UnavailableError:
        return UnavailableError(f"Triton at {self._address} is not available: {first_line(error)}")
