"""Getting a tile's images onto a GPU while the tile before it runs, and keeping them there."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vqaprobe_core.arrays import Floats
from vqaprobe_server.recent import ByImage

_HOT_SHARE = 4  # images may fill a quarter of the free memory


class Feeder:
    """It also works for the device "cpu", where it gains nothing and can be tested."""

    def __init__(self, device: str, free_bytes: int) -> None:
        self.free_bytes, self._device = free_bytes, device
        self._hot: ByImage[Tensor] = ByImage(free_bytes // _HOT_SHARE)
        self._copying = torch.cuda.Stream() if device == "cuda" else None

    def stack(self, images: Sequence[Floats]) -> Tensor:
        """[images, regions, feature size], padded with zeros, and complete: any stream may read it at once."""
        with torch.cuda.stream(self._copying) if self._copying else nullcontext():
            hot = self._hot.of(images, self._upload)
            # One kernel where nothing is padded, and otherwise one for each image.
            stacked = torch.stack(hot) if len(set(map(len, images))) == 1 else pad_sequence(hot, batch_first=True)
        if self._copying:
            self._copying.synchronize()
        return stacked

    def free_memory(self) -> None:
        """Also from PyTorch's own reserve, which ONNX Runtime cannot use."""
        self._hot = ByImage(self.free_bytes // _HOT_SHARE)
        torch.cuda.empty_cache()

    def _upload(self, images: list[Floats]) -> Sequence[Tensor]:
        """In one transfer. PyTorch reuses the pinned buffer once that has ended."""
        counts = list(map(len, images))
        staged = torch.empty(sum(counts), images[0].shape[1], pin_memory=bool(self._copying))
        np.concatenate(images, out=staged.numpy())
        return torch.split(staged.to(self._device, non_blocking=True), counts)


def gpu_feeder() -> Feeder | None:
    """None under a build of PyTorch for the CPU, beside which ONNX Runtime may still use the GPU."""
    return Feeder("cuda", torch.cuda.mem_get_info()[0]) if torch.cuda.is_available() else None
