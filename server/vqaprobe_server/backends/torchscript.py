"""Running a TorchScript graph in this process, the way Triton's PyTorch backend does."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.graphs import STEERING_INPUTS

warnings.filterwarnings("ignore", message=".*torch.jit.load.*")  # deprecated upstream


class TorchScriptGraph:
    def __init__(self, path: Path, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise VqaProbeError("device cuda was asked for, but PyTorch finds no usable GPU")
        self.device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        if self.device == "cuda":  # TF32 changes answers
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self._module = torch.jit.load(str(path), map_location=self.device)

    def run(self, inputs: Tensors, outputs: Sequence[str]) -> Tensors:
        arguments = {
            name: torch.as_tensor(array, device="cpu" if name in STEERING_INPUTS else self.device)
            for name, array in inputs.items()
        }
        with torch.no_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            results = self._module(**arguments)
        return {name: results[int(name.rpartition("__")[2])].cpu().numpy() for name in outputs}
