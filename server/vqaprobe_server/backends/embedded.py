"""Graphs in this process, on ONNX Runtime and TorchScript."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property
from importlib.util import find_spec
from typing import Protocol

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import VqaProbeError, first_line
from vqaprobe_server.backends import Feeder


class Graph(Protocol):
    device: str

    def run(self, inputs: Tensors, outputs: Sequence[str]) -> Tensors: ...


class EmbeddedBackend:
    name = "embedded"
    local, queues = True, False

    def __init__(self, device: str, lazy: bool) -> None:
        """`lazy` leaves all but the answer graph to their first use: importing torch alone takes seconds."""
        self._device, self._lazy = device, lazy
        self._graphs: dict[str, Graph] = {}
        self._loading = threading.Lock()

    def load(self, bundle: Bundle) -> str:
        for graph in () if self._lazy else bundle.manifest.graphs:
            self._graph(bundle, graph)
        return self._graph(bundle, "answer").device

    def feeder(self, bundle: Bundle, graph: str) -> Feeder | None:
        return self._gpu_feeder if self._graph(bundle, graph).device == "cuda" else None

    @cached_property
    def _gpu_feeder(self) -> Feeder | None:
        if not find_spec("torch"):
            return None
        from vqaprobe_server.backends.feeding import gpu_feeder

        return gpu_feeder()

    def serves(self, bundle: Bundle) -> bool:
        return True

    def keep_only(self, bundles: Sequence[Bundle]) -> None:
        kept = {bundle.manifest.triton_name(graph) for bundle in bundles for graph in bundle.manifest.graphs}
        with self._loading:
            self._graphs = {name: graph for name, graph in self._graphs.items() if name in kept}

    def run(
        self, bundle: Bundle, graph: str, inputs: Tensors, outputs: Sequence[str], abandoned: Future[None]
    ) -> Tensors:
        return self._graph(bundle, graph).run(inputs, outputs)

    def close(self) -> None:
        self._graphs.clear()

    def _graph(self, bundle: Bundle, graph: str) -> Graph:
        key = bundle.manifest.triton_name(graph)
        if key not in self._graphs:
            with self._loading:
                if key not in self._graphs:
                    self._graphs[key] = read_graph(bundle, graph, self._device)
        return self._graphs[key]


def read_graph(bundle: Bundle, graph: str, device: str) -> Graph:
    path = bundle.graph_path(graph)
    try:
        if bundle.manifest.graphs[graph] == "onnx":
            from vqaprobe_core.onnx_graph import OnnxGraph

            return OnnxGraph(path, device)
        from vqaprobe_server.backends.torchscript import TorchScriptGraph

        return TorchScriptGraph(path, device)
    except ModuleNotFoundError as error:
        raise VqaProbeError(
            f"running this graph without Triton needs {error.name}: install vqaprobe with the [all] extra"
        ) from None
    except VqaProbeError:
        raise
    except Exception as error:  # the runtimes have no common error type
        raise VqaProbeError(f"cannot load {path.parents[1].name}: {first_line(error)}") from None
