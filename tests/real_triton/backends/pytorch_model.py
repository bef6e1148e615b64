"""Stands in for Triton's PyTorch backend."""

import re

import torch
from stand_in import StandIn

BOOLEANS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


class TritonPythonModel(StandIn):
    def load(self, folder):
        self.inference_mode = self._flag("INFERENCE_MODE", "true")
        self.optimize = not self._flag("DISABLE_OPTIMIZED_EXECUTION", "false")
        if (threads := int(self.parameter("INTRA_OP_THREAD_COUNT", "0"))) > 0:
            torch.set_num_threads(threads)
        # As in the native backend, the weights load under the guard and nothing calls eval().
        with torch.inference_mode(self.inference_mode):
            self.module = torch.jit.load(folder / (self.config["default_model_filename"] or "model.pt"), "cpu")
        self.input_order = _input_order(list(self.inputs), self.module.forward.schema.arguments[1:])
        self.output_indices = {name: _index(name) for name in self.outputs}

    def run(self, inputs):
        with torch.jit.optimized_execution(self.optimize), torch.inference_mode(self.inference_mode), torch.no_grad():
            result = self.module(*(torch.from_numpy(inputs[name]) for name in self.input_order))
        tensors = result if isinstance(result, tuple) else (result,)
        if not all(isinstance(tensor, torch.Tensor) for tensor in tensors):
            raise TypeError("forward must return a tensor or a tuple of tensors")
        if beyond := [name for name, index in self.output_indices.items() if index >= len(tensors)]:
            raise IndexError(f"forward returned {len(tensors)} tensors, too few for {beyond}")
        return {name: tensors[index].detach().numpy() for name, index in self.output_indices.items()}

    def _flag(self, key, default):
        value = self.parameter(key, default)
        if value.lower() not in BOOLEANS:
            raise ValueError(f"parameter {key} must be true or false, not '{value}'")
        return BOOLEANS[value.lower()]


def _input_order(names, arguments):
    # An Optional[Tensor] or an argument left to its default is refused natively too.
    if others := [argument.name for argument in arguments if argument.type.kind() != "TensorType"]:
        raise TypeError(f"forward's arguments {others} are not tensors")
    if len(names) != len(arguments):
        raise ValueError(f"the configuration has {len(names)} inputs, but forward takes {len(arguments)}")
    by_name = [argument.name for argument in arguments]
    if set(names) == set(by_name):
        return by_name
    if sorted(map(_index, names)) != list(range(len(names))):
        raise ValueError(f"inputs {names} must be numbered from 0 without gaps")
    return sorted(names, key=_index)


def _index(name):
    # The native backend would fall back on the configuration's order, which hides a misspelt name.
    _, _, index = name.partition("__")
    if not re.fullmatch(r"[0-9]+", index):
        raise ValueError(f"'{name}' is neither an argument of forward nor of the form name__N")
    return int(index)
