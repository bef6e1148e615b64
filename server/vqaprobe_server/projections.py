"""Keeping images' projected regions, which are most of the work when one question is asked of many images."""

from collections.abc import Callable, Sequence

import numpy as np

from vqaprobe_core.arrays import Floats
from vqaprobe_core.tiles import Tile, padded
from vqaprobe_server.recent import ByImage

_BUDGET = 256 << 20
_FEWEST_IMAGES, _MOST_TEXTS = 8, 4


def worth_keeping(tile: Tile) -> bool:
    """For any other tile the copying would cost more than the next question could save."""
    return len(tile.images) >= _FEWEST_IMAGES and len(tile.texts) <= _MOST_TEXTS


class Projections:
    def __init__(self) -> None:
        self._kept: ByImage[Floats] = ByImage(_BUDGET)

    def stack(self, model_hash: str, project: Callable[[Floats], Floats], images: Sequence[Floats]) -> Floats:
        """[images, regions, feature size + projection size]"""

        def make(missing: list[Floats]) -> list[Floats]:
            return [rows[: len(image)].copy() for image, rows in zip(missing, project(padded(missing)), strict=True)]

        projections, size = self._kept.of(images, make, model_hash), images[0].shape[1]
        joined = np.empty((len(images), max(map(len, images)), size + projections[0].shape[1]), np.float32)
        padded(images, joined[:, :, :size])
        padded(projections, joined[:, :, size:])
        return joined
