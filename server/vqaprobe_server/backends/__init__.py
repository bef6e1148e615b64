"""Where graphs run."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from vqaprobe_core.arrays import Floats, Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import VqaProbeError


class Feeder(Protocol):
    free_bytes: int  # of the GPU, once the first model was loaded

    def stack(self, images: Sequence[Floats]) -> Any: ...

    def free_memory(self) -> None: ...


class Backend(Protocol):
    local: bool  # whether the graphs run in this process
    queues: bool  # whether it runs calls one after the other, so that a short one waits for a long one

    @property
    def name(self) -> str: ...

    def load(self, bundle: Bundle) -> str:
        """Makes the bundle ready to answer, and returns where it runs: "cpu", "cuda" or "endpoint"."""

    def feeder(self, bundle: Bundle, graph: str) -> Feeder | None:
        """For a graph on a GPU of this process. One runtime may find the GPU where the other does not."""

    def serves(self, bundle: Bundle) -> bool:
        """Whether a loaded bundle is still there."""

    def keep_only(self, bundles: Sequence[Bundle]) -> None:
        """Frees what was loaded for any other bundle."""

    def run(
        self, bundle: Bundle, graph: str, inputs: Tensors, outputs: Sequence[str], abandoned: Future[None]
    ) -> Tensors:
        """Called from several threads at once. It may raise CancelledError once `abandoned` is cancelled."""

    def close(self) -> None: ...


def open_backend(triton: str | None, device: str, lazy: bool) -> Backend:
    # Imported here, since neither backend needs the other's libraries.
    if triton:
        if device != "auto":
            raise VqaProbeError("--device has no effect with --triton, which picks the device itself")
        from vqaprobe_server.backends.triton import TritonBackend

        return TritonBackend(triton)
    from vqaprobe_server.backends.embedded import EmbeddedBackend

    return EmbeddedBackend(device, lazy)
