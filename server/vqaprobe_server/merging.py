"""One tile from pieces of several jobs, with the images and texts that they share taken once."""

from collections.abc import Sequence

import numpy as np

from vqaprobe_core.arrays import Floats, Indices
from vqaprobe_core.packed_texts import PackedTexts
from vqaprobe_core.tiles import Slot, Tile
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_server.planner import Piece
from vqaprobe_server.recent import place_of


def merged_tile(pieces: Sequence[Piece]) -> Tile:
    (images, slots, pair_slot), (texts, pair_text) = _images(pieces), _texts(pieces)
    return Tile(images, texts, pair_slot, pair_text, slots)


def _images(pieces: Sequence[Piece]) -> tuple[list[Floats], list[Slot] | None, Indices]:
    images: list[Floats] = []
    positions: dict[tuple[int, int], int] = {}
    slots: dict[tuple[int, bytes], int] = {}  # no bytes where every region is visible
    pair_slot = []
    for piece in pieces:
        job, pair_image = piece.job, piece.job.pair_image[piece.pairs]
        numbers = np.empty(len(job.images), np.int64)
        for index in np.bincount(pair_image).nonzero()[0].tolist():
            # Requests for one stored or cached image get views of the same memory.
            image = job.images[index]
            position = positions.setdefault(place_of(image), len(images))
            if position == len(images):
                images.append(image)
            visible = job.visible[index].tobytes() if index in job.visible else b""
            numbers[index] = slots.setdefault((position, visible), len(slots))
        pair_slot.append(numbers[pair_image])
    masked = None
    if any(visible for _, visible in slots):
        masked = [Slot(i, np.frombuffer(visible or b"\1" * len(images[i]), bool)) for i, visible in slots]
    return images, masked, np.concatenate(pair_slot)


def _texts(pieces: Sequence[Piece]) -> tuple[Sequence[Tokens | None], Indices]:
    texts: dict[Tokens | None, int] = {}
    pair_text = []
    for piece in pieces:
        own, of_pair = piece.job.texts, piece.job.pair_text[piece.pairs]
        used, numbers = np.bincount(of_pair).nonzero()[0], np.empty(len(own), np.int64)
        if len(pieces) == 1 and isinstance(own, PackedTexts):  # which are distinct already
            numbers[used] = np.arange(len(used))
            return own.take(used), numbers[of_pair]
        numbers[used] = [texts.setdefault(own[index], len(texts)) for index in used.tolist()]
        pair_text.append(numbers[of_pair])
    return list(texts), np.concatenate(pair_text)
