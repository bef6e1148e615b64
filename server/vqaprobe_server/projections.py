"""Keeping images' projected regions, which are most of the work when one question is asked of many images."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from vqaprobe_core.arrays import Floats
from vqaprobe_core.graphs import PROJECTION
from vqaprobe_core.tiles import Tile, padded, padded_shape
from vqaprobe_server.layouts.base import Run
from vqaprobe_server.recent import ByImage, is_lasting
from vqaprobe_server.scratch import Scratch

_BUDGET = 256 << 20
_PROJECTED_ROWS = 512  # at a time, to stay in the cache
_FEWEST_IMAGES, _MOST_TEXTS = 8, 4


def worth_keeping(tile: Tile) -> bool:
    """For any other tile the copying would cost more than the next question could save."""
    return len(tile.images) >= _FEWEST_IMAGES and len(tile.texts) <= _MOST_TEXTS and all(map(is_lasting, tile.images))


class Projections:
    def __init__(self, scratch: Scratch) -> None:
        self._kept: ByImage[Floats] = ByImage(_BUDGET)
        self._scratch = scratch

    def stack(self, model_hash: str, project: Run, images: Sequence[Floats]) -> Floats:
        """[images, regions, feature size + projection size]"""
        projections = self._kept.of(images, partial(self._made, project), model_hash)
        count, regions, size = padded_shape(images)
        joined = self._scratch.empty(count, regions, size + projections[0].shape[1])
        padded(images, joined[:, :, :size])
        padded(projections, joined[:, :, size:])
        return joined

    def _made(self, project: Run, images: list[Floats]) -> list[Floats]:
        ends = np.cumsum(list(map(len, images)))
        step, views = max(1, _PROJECTED_ROWS // max(map(len, images))), list[Floats]()
        for start in range(0, len(images), step):
            part = project({"features": padded(images[start : start + step])}, [PROJECTION])[PROJECTION]
            views = views or np.split(self._scratch.empty(int(ends[-1]), part.shape[2]), ends[:-1])
            for view, rows in zip(views[start:], part, strict=False):
                view[:] = rows[: len(view)]
        return views
