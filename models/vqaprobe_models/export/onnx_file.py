"""Writing an ONNX file that Triton accepts and that ONNX Runtime runs at full speed."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.onnx import register_custom_op_symbolic  # type: ignore[attr-defined]

from vqaprobe_core.graphs import Signature

_OPSET = 17


def _integer_product(graph: Any, left: Any, right: Any) -> Any:
    """`left` is not negative, and ONNX Runtime is fast only where that side is unsigned."""
    product = graph.op("MatMulInteger", graph.op("Cast", left, to_i=onnx.TensorProto.UINT8), right)
    return product.setType(left.type().with_dtype(torch.int32))


register_custom_op_symbolic("aten::_int_mm", _integer_product, _OPSET)


def export_onnx(module: nn.Module, signature: Signature, example: tuple[Tensor, ...], path: Path) -> None:
    torch.onnx.export(
        module,
        example,
        str(path),
        dynamo=False,
        opset_version=_OPSET,
        input_names=[spec.name for spec in signature.inputs],
        output_names=[spec.name for spec in signature.outputs],
        dynamic_axes={
            spec.name: {axis: size for axis, size in enumerate(spec.shape) if isinstance(size, str)}
            for spec in signature.inputs
        },
    )
    # The exporter drops unused inputs and guesses output shapes, and Triton holds config.pbtxt against both.
    model = onnx.load(path)
    for declared, specs in ((model.graph.input, signature.inputs), (model.graph.output, signature.outputs)):
        del declared[:]
        for spec in specs:
            kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype))
            declared.append(onnx.helper.make_tensor_value_info(spec.name, kind, spec.shape))
    _sink_weights(model.graph)
    path.write_bytes(model.SerializeToString())


def _sink_weights(graph: onnx.GraphProto) -> None:
    """Moves each matrix to within one level of its product: ONNX Runtime packs none from further up.

    Nothing else moves, since it keeps further copies of whatever a loop or a branch holds.
    """
    bodies = _bodies(graph)
    own, used = _own_names(graph), list(map(_used_names, bodies))
    for position in reversed(range(len(graph.initializer))):
        name = graph.initializer[position].name
        users = [body for body, names in zip(bodies, used, strict=True) if name in names]
        if len(users) == 1 and name not in own and any(name in _factors(deeper) for deeper in _bodies(users[0])):
            users[0].initializer.append(graph.initializer.pop(position))
    for body in bodies:
        _sink_weights(body)


def _bodies(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]


def _factors(graph: onnx.GraphProto) -> set[str]:
    own = {node.input[1] for node in graph.node if node.op_type in ("Gemm", "MatMul", "MatMulInteger")}
    return own.union(*map(_factors, _bodies(graph)))


def _own_names(graph: onnx.GraphProto) -> set[str]:
    return {name for node in graph.node for name in node.input} | {output.name for output in graph.output}


def _used_names(graph: onnx.GraphProto) -> set[str]:
    return _own_names(graph).union(*map(_used_names, _bodies(graph)))
