"""A pretrained convolutional network whose last feature map is an image's grid of regions."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np
import torch
import transformers
from torch import Tensor, nn

from vqaprobe_core.errors import VqaProbeError, first_line
from vqaprobe_core.folders import read_json
from vqaprobe_core.graphs import BOXES, FEATURES, extract_signature
from vqaprobe_core.store import Extractor
from vqaprobe_models.export.graph_files import load_graph, write_onnx
from vqaprobe_models.export.parity import require_close


class _Normalisation(msgspec.Struct):
    image_mean: tuple[float, float, float]
    image_std: tuple[float, float, float]


class GridBackbone(nn.Module):
    """`name` is a model hub id or a folder in that layout."""

    mean: Tensor
    std: Tensor
    boxes: Tensor

    def __init__(self, name: str, image_size: int) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.network = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
            preprocessing = transformers.utils.hub.cached_file(name, "preprocessor_config.json")
            with torch.no_grad():
                grid = self.network(pixel_values=torch.zeros(1, 3, image_size, image_size))[0]
        except Exception as error:  # the hub client and each model class raise their own types
            raise VqaProbeError(f"cannot load backbone {name}: {first_line(error)}") from None
        if grid.ndim != 4:
            raise VqaProbeError(f"backbone {name} gives no feature map: choose a convolutional network")
        normalisation: _Normalisation = read_json(Path(str(preprocessing)), _Normalisation)
        self.register_buffer("mean", 255 * torch.tensor(normalisation.image_mean))
        self.register_buffer("std", 255 * torch.tensor(normalisation.image_std))
        self.register_buffer("boxes", _grid_boxes(grid.shape[2], grid.shape[3]))
        self.eval()
        short_name = Path(name).resolve().name if Path(name).exists() else name
        self.extractor = Extractor(short_name, self._fingerprint(image_size), grid.shape[1], image_size)
        self._image_size = image_size

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        normalised = (pixels.float() - self.mean) / self.std
        grid = self.network(pixel_values=normalised.permute(0, 3, 1, 2))[0]
        return grid.flatten(2).transpose(1, 2), self.boxes.repeat(pixels.shape[0], 1, 1)

    def _fingerprint(self, image_size: int) -> str:
        digest = hashlib.sha256(f"grid {image_size}".encode())
        # Sorted and unnamed, so that a library release that renames weights keeps the fingerprint.
        weights = [t for t in (*self.network.state_dict().values(), self.mean, self.std) if t.is_floating_point()]
        for part in sorted(hashlib.sha256(weight.numpy().tobytes()).digest() for weight in weights):
            digest.update(part)
        return digest.hexdigest()[:12]

    def export(self, path: Path) -> None:
        """Writes the extract graph, and checks it on fresh pixels at other batch sizes."""
        size = self._image_size
        signature = extract_signature(size, self.extractor.feature_size)
        random = np.random.default_rng(0)
        example, *checks = (random.integers(0, 256, (n, size, size, 3), np.uint8) for n in (2, 1, 3))
        write_onnx(self, signature, {"pixels": example}, path, script=False)
        run = load_graph(path, "onnx", signature)
        for pixels in checks:
            outputs = run({"pixels": pixels})
            with torch.no_grad():
                features, boxes = self(torch.from_numpy(pixels))
            require_close("extract graph's features", outputs[FEATURES], features.numpy())
            require_close("extract graph's boxes", outputs[BOXES], boxes.numpy())


def _grid_boxes(rows: int, columns: int) -> Tensor:
    top, left = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T
    return torch.stack([left / columns, top / rows, (left + 1) / columns, (top + 1) / rows], dim=1)
