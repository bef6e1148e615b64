"""Running an ONNX graph in this process."""

import ctypes
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.errors import VqaProbeError

_CUDA = "CUDAExecutionProvider"


@cache
def _has_gpu() -> bool:
    # onnxruntime-gpu lists its CUDA provider on any machine, so ask the driver.
    if _CUDA not in onnxruntime.get_available_providers():
        return False
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


class OnnxGraph:
    def __init__(self, path: Path, device: str = "auto") -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # no two tiles have the same shape
        # Idle workers would otherwise spin on the cores that prepare the next tile.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[object] = ["CPUExecutionProvider"]
        if device != "cpu" and _has_gpu():
            onnxruntime.preload_dlls()
            providers.insert(0, (_CUDA, {"use_tf32": "0"}))  # TF32 changes answers
        self._session = onnxruntime.InferenceSession(path, options, providers)
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" and self.device != "cuda":
            raise VqaProbeError("device cuda was asked for, but ONNX Runtime finds no usable GPU")

    def run(self, inputs: Tensors, outputs: Sequence[str]) -> Tensors:
        """An input may also be a contiguous float32 tensor of PyTorch, which is read where it lies."""
        if all(isinstance(value, np.ndarray) for value in inputs.values()):
            return dict(zip(outputs, self._session.run(list(outputs), inputs), strict=True))
        binding = self._session.io_binding()
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, value)
            else:
                binding.bind_input(name, value.device.type, 0, np.float32, tuple(value.shape), value.data_ptr())
        for name in outputs:
            binding.bind_output(name)
        self._session.run_with_iobinding(binding)
        return dict(zip(outputs, binding.copy_outputs_to_cpu(), strict=True))
