"""Where graphs run."""

from collections.abc import Sequence
from typing import Protocol

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import VqaProbeError


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def load(self, bundle: Bundle) -> str:
        """Makes the bundle ready to answer, and returns where it runs: "cpu" or "cuda"."""

    def run(self, bundle: Bundle, graph: str, inputs: Tensors, outputs: Sequence[str]) -> Tensors:
        """Called from several threads at once."""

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
