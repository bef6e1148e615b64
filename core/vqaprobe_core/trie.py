"""Texts as a trie ordered by depth, so that a recurrent encoder computes each shared prefix once."""

from collections.abc import Sequence

import numpy as np

from vqaprobe_core.arrays import Indices, Tensors
from vqaprobe_core.packed_texts import PackedTexts, packed
from vqaprobe_core.tokenizer import UNKNOWN, Tokens

_PADDING = -1


def trie_inputs(texts: Sequence[Tokens | None]) -> Tensors:
    """`text_state` counts rows of: the zero state, every node, then the mean question (a text of None)."""
    count, texts = len(texts), packed(texts)
    if not len(texts.tokens):  # one node at least, since runtimes differ over tensors of size zero
        texts = packed([*texts, (UNKNOWN,)])
    lengths, (tokens, column) = texts.lengths, _sorted_columns(texts)
    # In that order, a text makes new nodes from where it parts with the text before.
    is_new = tokens != _PADDING
    is_new[:, 1:] &= np.logical_or.accumulate(tokens[:, 1:] != tokens[:, :-1], axis=0)
    node = np.zeros((len(tokens) + 1, len(texts)), np.int64)  # counted within its depth, after the root's row
    node[1:] = is_new.cumsum(axis=1) - 1
    depth, parent = is_new.nonzero()[0], node[:-1][is_new]
    is_eldest = np.ones(len(depth), bool)
    is_eldest[1:] = (depth[1:] != depth[:-1]) | (parent[1:] != parent[:-1])
    depths = np.arange(len(node))
    node_starts, parent_starts = depth.searchsorted(depths), depth[is_eldest].searchsorted(depths)
    text_state = (1 + node_starts[lengths - 1] + node[lengths, column]) * (lengths > 0)
    text_state[texts.is_none] = 1 + len(depth)
    words, node_word = np.unique(tokens[is_new], return_inverse=True)
    return {
        "words": words.astype(np.int64),
        "node_word": node_word,
        "node_parent": is_eldest.cumsum() - 1 - parent_starts[depth],
        "parents": parent[is_eldest],
        "depth_starts": np.column_stack([node_starts, parent_starts]),
        "text_state": text_state[:count],
    }


def _sorted_columns(texts: PackedTexts) -> tuple[np.ndarray, Indices]:
    """Tokens [depths, texts], with the texts that share a prefix side by side, and each text's column."""
    rows = np.full((len(texts), texts.lengths.max()), _PADDING, np.int32)
    rows[np.arange(rows.shape[1]) < texts.lengths[:, None]] = texts.tokens
    order = rows.view(f"S{rows[0].nbytes}").ravel().argsort()
    return rows[order].T, order.argsort()
