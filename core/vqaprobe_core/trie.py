"""Texts as a trie ordered by depth, so that a recurrent encoder computes each shared prefix once."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from vqaprobe_core.arrays import Indices, Tensors
from vqaprobe_core.tokenizer import UNKNOWN, Tokens

_PADDING = -1


def trie_inputs(texts: Sequence[Tokens | None]) -> Tensors:
    """`text_state` counts rows of: the zero state, every node, then the mean question (a text of None)."""
    # One node at least, since runtimes differ over tensors of size zero.
    sequences = [text or () for text in texts] if any(texts) else [()] * len(texts) + [(UNKNOWN,)]
    lengths = np.fromiter(map(len, sequences), np.int64)
    tokens, column = _sorted_columns(sequences, lengths)
    # In that order, a text makes new nodes from where it parts with the text before.
    is_new = tokens != _PADDING
    is_new[:, 1:] &= np.logical_or.accumulate(tokens[:, 1:] != tokens[:, :-1], axis=0)
    node = np.zeros((len(tokens) + 1, len(sequences)), np.int64)  # counted within its depth, after the root's row
    node[1:] = is_new.cumsum(axis=1) - 1
    depth, parent = is_new.nonzero()[0], node[:-1][is_new]
    is_eldest = np.ones(len(depth), bool)
    is_eldest[1:] = (depth[1:] != depth[:-1]) | (parent[1:] != parent[:-1])
    depths = np.arange(len(node))
    node_starts, parent_starts = depth.searchsorted(depths), depth[is_eldest].searchsorted(depths)
    text_state = (1 + node_starts[lengths - 1] + node[lengths, column]) * (lengths > 0)
    text_state[[position for position, text in enumerate(texts) if text is None]] = 1 + len(depth)
    words, node_word = np.unique(tokens[is_new], return_inverse=True)
    return {
        "words": words,
        "node_word": node_word,
        "node_parent": is_eldest.cumsum() - 1 - parent_starts[depth],
        "parents": parent[is_eldest],
        "depth_starts": np.column_stack([node_starts, parent_starts]),
        "text_state": text_state[: len(texts)],
    }


def _sorted_columns(sequences: Sequence[Tokens], lengths: Indices) -> tuple[Indices, Indices]:
    """Tokens [depths, texts], with the texts that share a prefix side by side, and each text's column."""
    rows = np.full((len(sequences), lengths.max()), _PADDING, np.int64)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(sequences), np.int64)
    order = rows.view(f"S{rows[0].nbytes}").ravel().argsort()
    return rows[order].T, order.argsort()
