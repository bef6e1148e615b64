"""A tile for a transformer that reads each text beside its image. The tokens are packed, without padding."""

from itertools import chain

import numpy as np

from vqaprobe_core.arrays import Indices, Tensors
from vqaprobe_core.tiles import Tile

MAX_ANSWER_TOKENS = 20  # as in transformers' `generate`
FREE = -1  # in place of a target token: whichever the model likes best


def token_inputs(tile: Tile) -> Tensors:
    """Every slot sees its whole image, and every image has as many regions."""
    texts = [tile.texts[text] or () for text in tile.pair_text.tolist()]
    used, pair_image = np.unique(tile.pair_image, return_inverse=True)
    lengths = np.array(list(map(len, texts)), np.int64)
    pair_rows, pair_cell = _grouped(np.repeat(np.arange(len(texts)), lengths))
    image_rows, image_cell = _grouped(np.repeat(pair_image, lengths))
    return {
        "features": tile.stack([tile.images[image] for image in used.tolist()]),
        "tokens": np.fromiter(chain.from_iterable(texts), np.int64),
        "lengths": lengths,
        "pair_rows": pair_rows,
        "pair_cell": pair_cell,
        "image_rows": image_rows,
        "image_cell": image_cell,
    }


def _grouped(group: Indices) -> tuple[Indices, Indices]:
    """Each group's rows in order, padded with row 0, and each row's cell in that table."""
    counts, order = np.bincount(group), np.argsort(group, kind="stable")
    cell = np.empty_like(order)
    cell[order] = np.flatnonzero(np.arange(counts.max()) < counts[:, None])
    rows = np.zeros((len(counts), counts.max()), np.int64)
    rows.flat[cell] = np.arange(len(group))
    return rows, cell
