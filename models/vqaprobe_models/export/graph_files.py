"""Writing a module as ONNX or TorchScript, and running the written file."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.graphs import GraphFormat, Signature


@contextmanager
def _quietly() -> Iterator[None]:
    # torch warns that TorchScript is deprecated, which a user can do nothing about.
    with warnings.catch_warnings(action="ignore"):
        yield


def _arguments(signature: Signature, inputs: Tensors) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(inputs[spec.name]) for spec in signature.inputs)


def traced(module: nn.Module, example: tuple[torch.Tensor, ...]) -> nn.Module:
    """Whatever tracing freezes wrongly, the export gate then finds."""
    with _quietly(), torch.no_grad():
        result: nn.Module = torch.jit.trace(module, example, check_trace=False)
    return result


def write_torchscript(module: nn.Module, path: Path) -> None:
    content = io.BytesIO()  # torch's own file writer aborts the process on a full disk
    with _quietly():
        torch.jit.save(torch.jit.script(module), content)
    path.write_bytes(content.getbuffer())


def write_onnx(module: nn.Module, signature: Signature, example: Tensors, path: Path, script: bool) -> None:
    """`script` is needed where control flow depends on the input: tracing would freeze it silently."""
    from vqaprobe_models.export.onnx_file import export_onnx  # TorchScript bundles need no onnx

    with _quietly(), torch.no_grad():
        export_onnx(torch.jit.script(module) if script else module, signature, _arguments(signature, example), path)


def load_graph(path: Path, graph_format: GraphFormat, signature: Signature) -> Callable[[Tensors], Tensors]:
    names = [spec.name for spec in signature.outputs]
    if graph_format == "onnx":
        from vqaprobe_core.onnx_graph import OnnxGraph

        graph = OnnxGraph(path, "cpu")
        return lambda inputs: graph.run(inputs, names)
    with _quietly():
        module = torch.jit.load(str(path))

    def run(inputs: Tensors) -> Tensors:
        with torch.no_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            outputs = module(*_arguments(signature, inputs))
        return {name: output.numpy() for name, output in zip(names, outputs, strict=True)}

    return run
