"""Texts as a trie ordered by depth, so that a recurrent encoder computes each shared prefix once."""

from collections.abc import Sequence

import numpy as np

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.tokenizer import UNKNOWN, Tokens


def trie_inputs(texts: Sequence[Tokens | None]) -> Tensors:
    """`text_state` counts rows of: the zero state, every node, then the mean question (a text of None)."""
    # One node at least, since runtimes differ over tensors of size zero.
    sequences = [text or () for text in texts] if any(texts) else [()] * len(texts) + [(UNKNOWN,)]
    words: dict[int, int] = {}
    node_word: list[int] = []
    node_parent: list[int] = []
    parents: list[int] = []
    depth_starts = [(0, 0)]
    text_state = [0] * len(sequences)
    live = [(text, 0) for text, tokens in enumerate(sequences) if tokens]  # each with its node so far
    depth = 0
    while live:
        nodes: dict[tuple[int, int], int] = {}
        first_state, deeper = 1 + len(node_word), []
        for text, parent in live:
            tokens = sequences[text]
            node = nodes.setdefault((parent, tokens[depth]), len(nodes))
            if len(tokens) > depth + 1:
                deeper.append((text, node))
            else:
                text_state[text] = first_state + node
        with_children: dict[int, int] = {}
        node_parent += [with_children.setdefault(parent, len(with_children)) for parent, _ in nodes]
        node_word += [words.setdefault(token, len(words)) for _, token in nodes]
        parents += with_children
        depth_starts.append((len(node_word), len(parents)))
        live, depth = deeper, depth + 1
    mean_state = 1 + len(node_word)
    columns = {
        "words": list(words),
        "node_word": node_word,
        "node_parent": node_parent,
        "parents": parents,
        "depth_starts": depth_starts,
        "text_state": [mean_state if text is None else text_state[i] for i, text in enumerate(texts)],
    }
    return {name: np.array(column, np.int64) for name, column in columns.items()}
