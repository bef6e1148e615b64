"""A tile is distinct images, distinct texts and the pairs between them. This lays one out for a graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vqaprobe_core.arrays import Floats, Indices, Mask, Tensors
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_core.trie import trie_inputs

Stack = Callable[[Sequence[Floats]], Any]  # from images to a graph's `features`, which may be on a GPU


def padded_shape(images: Sequence[Floats]) -> tuple[int, int, int]:
    return len(images), max(map(len, images)), images[0].shape[1]


def padded(images: Sequence[Floats], into: Floats | None = None) -> Floats:
    if into is None:
        into = np.empty(padded_shape(images), np.float32)
    for rows, image in zip(into, images, strict=True):
        rows[: len(image)] = image
        if len(image) < len(rows):
            rows[len(image) :] = 0
    return into


@dataclass(frozen=True)
class Slot:
    """An image with some of its regions hidden. Slots of one image share its encoding."""

    image: int
    visible: Mask


@dataclass(frozen=True)
class Tile:
    images: Sequence[Floats]  # each [regions, feature size]
    texts: Sequence[Tokens | None]  # None is the training set's mean question
    pair_slot: Indices
    pair_text: Indices
    slots: Sequence[Slot] | None = None  # None gives each image one slot, with every region visible
    stack: Stack = padded

    @property
    def pair_image(self) -> Indices:
        return self.pair_slot if self.slots is None else np.array([slot.image for slot in self.slots])[self.pair_slot]


def answer_inputs(tile: Tile, top_k: int, strip_rows: int | None = None, screen: bool = False) -> Tensors:
    """`strip_rows` is about how many pairs and regions the graph should work on at a time; None is all."""
    inputs, pair_strip = trie_inputs(tile.texts), _pair_strips(tile, strip_rows)
    ends = np.array([[len(tile.images), len(tile.texts)]])
    if pair_strip[-1]:
        tile, texts, ends = _by_strip(tile, pair_strip)
        inputs["text_state"] = inputs["text_state"][texts]
    inputs |= block_inputs(tile)
    strip_starts = np.zeros((len(ends) + 1, 4), np.int64)
    strip_starts[1:, :2] = ends
    strip_starts[1:, 2] = inputs["block_image"].searchsorted(ends[:, 0])  # sorted by strip, if not within one
    strip_starts[1:, 3] = np.bincount(pair_strip).cumsum()
    return inputs | {"top_k": np.array([top_k], np.int64), "strip_starts": strip_starts, "screen": np.array([screen])}


def _pair_strips(tile: Tile, strip_rows: int | None) -> Indices:
    """Strips of about one size, each a run of pairs that ends where the image changes."""
    pairs, regions = len(tile.pair_slot), max(map(len, tile.images))
    if not strip_rows or pairs + len(tile.images) * regions <= strip_rows:
        return np.zeros(pairs, np.int64)
    firsts = np.flatnonzero(np.diff(tile.pair_image, prepend=-1))
    rows_before, rows = firsts + regions * np.arange(len(firsts)), pairs + regions * len(firsts)
    _, strips = np.unique(rows_before * round(rows / strip_rows) // rows, return_inverse=True)
    return np.repeat(strips, np.diff(firsts, append=pairs))


def _by_strip(tile: Tile, pair_strip: Indices) -> tuple[Tile, Indices, Indices]:
    """The tile with images and texts of its own for each strip, those texts' old places, and where both end."""

    def renumbered(of_pair: Indices) -> tuple[Indices, Indices]:
        """A pair that has each new number, and each pair's."""
        return np.unique(pair_strip * (of_pair.max() + 1) + of_pair, return_index=True, return_inverse=True)[1:]

    (images, pair_image), (texts, pair_text) = renumbered(tile.pair_image), renumbered(tile.pair_text)
    pair_slot, slots = pair_image, None
    if tile.slots is not None:
        firsts, pair_slot = renumbered(tile.pair_slot)
        olds = zip(pair_image[firsts].tolist(), tile.pair_slot[firsts].tolist(), strict=True)
        slots = [Slot(image, tile.slots[slot].visible) for image, slot in olds]
    ends = np.stack([np.bincount(pair_strip[firsts]).cumsum() for firsts in (images, texts)], axis=1)
    own_images = [tile.images[image] for image in tile.pair_image[images].tolist()]
    return Tile(own_images, (), pair_slot, pair_text, slots, tile.stack), tile.pair_text[texts], ends


def sensitivity_inputs(tile: Tile, targets: Indices, on_logits: Mask, times_input: Mask) -> Tensors:
    """`targets` is [pairs, k]: an answer's index, or -1 for the top answer, -2 for the second and so on."""
    extras = {"targets": targets, "on_logits": on_logits, "times_input": times_input}
    return trie_inputs(tile.texts) | block_inputs(tile) | extras


def block_inputs(tile: Tile) -> Tensors:
    """Cuts each slot's pairs into blocks of one width, so that attention is two batched products."""
    counts = np.bincount(tile.pair_slot)
    widths = np.arange(1, counts.max() + 1)
    block_counts = -(-counts // widths[:, None])  # [widths, slots]
    # A block costs a copy of its regions and a row for each cell, used or not.
    best = np.argmin(block_counts.sum(axis=1) * (widths + max(map(len, tile.images))))
    width, blocks = widths[best], block_counts[best]

    order = np.argsort(tile.pair_slot, kind="stable")
    padding_before = (np.cumsum(blocks) - blocks) * width - (np.cumsum(counts) - counts)
    pair_cell = np.empty_like(order)
    pair_cell[order] = np.arange(len(order)) + np.repeat(padding_before, counts)
    block_text = np.zeros((blocks.sum(), width), np.int64)
    block_text.flat[pair_cell] = tile.pair_text
    return _blocks(tile, np.repeat(np.arange(len(counts)), blocks), block_text) | {"pair_cell": pair_cell}


def _blocks(tile: Tile, block_slot: Indices, block_text: Indices) -> Tensors:
    counts = np.fromiter(map(len, tile.images), np.int64)
    slot_image, mask = np.arange(len(counts)), np.arange(counts.max()) < counts[:, None]
    if tile.slots is not None:
        slot_image = np.array([slot.image for slot in tile.slots], np.int64)
        mask = mask[slot_image]
        for row, slot in zip(mask, tile.slots, strict=True):
            row[: len(slot.visible)] &= slot.visible
    return {
        "features": tile.stack(tile.images),
        "block_image": slot_image[block_slot],
        "block_mask": mask[block_slot],
        "block_text": block_text,
    }
