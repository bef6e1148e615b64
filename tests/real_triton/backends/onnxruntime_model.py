"""Stands in for Triton's ONNX Runtime backend."""

import onnxruntime
from stand_in import StandIn, fits

FLOAT_TYPES = {"float": "FP32", "float16": "FP16", "double": "FP64"}


class TritonPythonModel(StandIn):
    def load(self, folder):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(self.parameter("intra_op_thread_count", "0"))
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle sessions burn a core
        path = folder / (self.config["default_model_filename"] or "model.onnx")
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        inputs = self.session.get_inputs()
        _check("input", self.inputs, inputs + self.session.get_overridable_initializers())
        _check("output", self.outputs, self.session.get_outputs())
        if missing := [tensor.name for tensor in inputs if tensor.name not in self.inputs]:
            raise ValueError(f"the configuration lacks the model's inputs {missing}")

    def run(self, inputs):
        return dict(zip(self.outputs, self.session.run(list(self.outputs), inputs), strict=True))


def _check(kind, configured, tensors):
    declared = {tensor.name: tensor for tensor in tensors}
    for name, config in configured.items():
        if name not in declared:
            raise ValueError(f"the model has no {kind} '{name}', only {list(declared)}")
        element = declared[name].type.removeprefix("tensor(").removesuffix(")")
        data_type = "TYPE_" + FLOAT_TYPES.get(element, element.upper())
        if config["data_type"] != data_type:
            raise ValueError(f"{kind} '{name}' is {data_type}, but the configuration says {config['data_type']}")
        # The configuration may fix a dimension that the model leaves free, but not the reverse.
        dims = [dim if isinstance(dim, int) else -1 for dim in declared[name].shape]
        if not fits(config["dims"], dims):
            raise ValueError(f"{kind} '{name}' has dims {dims}, but the configuration says {config['dims']}")
