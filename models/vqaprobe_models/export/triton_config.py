"""The config.pbtxt of one graph."""

from vqaprobe_core.graphs import GraphFormat, Signature, TensorSpec

_TYPES = {"float32": "TYPE_FP32", "int64": "TYPE_INT64", "bool": "TYPE_BOOL", "uint8": "TYPE_UINT8"}
_BACKENDS = {"onnx": "onnxruntime", "torchscript": "pytorch"}
_WITHOUT_TF32 = """\
# TF32 would change answers. This applies to GPU instances only.
optimization { execution_accelerators {
  gpu_execution_accelerator [ { name: "cuda" parameters { key: "use_tf32" value: "0" } } ]
} }"""


def triton_config(name: str, graph_format: GraphFormat, signature: Signature, needs_gradients: bool) -> str:
    lines = [
        f'name: "{name}"',
        f'backend: "{_BACKENDS[graph_format]}"',
        "# A request is a whole tile: the probe service has done the batching.",
        "max_batch_size: 0",
        *(_tensor("input", spec) for spec in signature.inputs),
        *(_tensor("output", spec) for spec in signature.outputs),
        "# One instance on each GPU, or on the CPU where there is none.",
        "instance_group [ { kind: KIND_AUTO count: 1 } ]",
    ]
    if graph_format == "onnx":
        lines.append(_WITHOUT_TF32)
    else:
        lines.append("# No two tiles have the same shape, so profiling runs would only cost time.")
        lines.append(_parameter("DISABLE_OPTIMIZED_EXECUTION", "true"))
        lines.append(_parameter("INFERENCE_MODE", "false" if needs_gradients else "true"))
    return "\n".join(lines) + "\n"


def _tensor(direction: str, spec: TensorSpec) -> str:
    dims = ", ".join("-1" if isinstance(size, str) else str(size) for size in spec.shape)
    return f'{direction} {{ name: "{spec.name}" data_type: {_TYPES[spec.dtype]} dims: [ {dims} ] }}'


def _parameter(key: str, value: str) -> str:
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
