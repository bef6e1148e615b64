"""Running a recurrent cell over a trie, so that each shared prefix is computed once."""

from typing import Final

import torch
from torch import Tensor, nn

from vqaprobe_models.architectures.parts import Trie


class TrieWalk(nn.Module):
    """`cell.read(words)` prepares each distinct word. `cell(read, word, previous, parent)` gives one depth's states.

    `previous` holds only the nodes that have children, so that no other meets the recurrent weights.
    `word` and `parent` index the arguments before them.
    """

    whole: Final[bool]

    def __init__(self, cell: nn.Module, state_size: int, output_size: int) -> None:
        super().__init__()
        self.whole = output_size == state_size
        self.cell, self.state_size, self.output_size = cell, state_size, output_size

    def forward(self, trie: Trie, mean_question: Tensor) -> Tensor:
        """[texts, output_size]: the start of each text's last state."""
        node_word, node_parent, parents, depth_starts = (
            trie.node_word,
            trie.node_parent,
            trie.parents,
            trie.depth_starts,
        )
        read = self.cell.read(trie.words)  # type: ignore[operator]
        state = mean_question.new_zeros((1, self.state_size))
        states = [state]
        for depth in range(depth_starts.size(0) - 1):
            start, end = depth_starts[depth], depth_starts[depth + 1]
            first, last = int(start[0]), int(end[0])
            previous = state.index_select(0, parents[int(start[1]) : int(end[1])])
            state = self.cell(read, node_word[first:last], previous, node_parent[first:last])
            states.append(state)
        states.append(nn.functional.pad(mean_question, (0, self.state_size - self.output_size)).unsqueeze(0))
        last_states = torch.cat(states).index_select(0, trie.text_state)
        return last_states if self.whole else last_states.narrow(1, 0, self.output_size)


def gate_of(gates: Tensor, rows: Tensor, gate: int, count: int, size: int) -> Tensor:
    """One of `count` gates that lie side by side, for some rows. Gathering them all and slicing would copy twice."""
    return gates.view(-1, size).index_select(0, rows * count + gate)


class _PathCell(nn.Module):
    """A state is the length of a prefix, then its tokens."""

    def read(self, words: Tensor) -> Tensor:
        return words.double().unsqueeze(1)

    def forward(self, read: Tensor, word: Tensor, previous: Tensor, parent: Tensor) -> Tensor:
        state = previous.index_select(0, parent)
        place = torch.arange(state.size(1) - 1, device=state.device).double()
        return torch.cat([state[:, :1] + 1, torch.where(place == state[:, :1], read[word], state[:, 1:])], dim=1)


class PaddedTokens(nn.Module):
    """Spells a trie's texts out again, for an encoder that cannot share prefixes."""

    def __init__(self, max_tokens: int) -> None:
        super().__init__()
        self.walk, self.size = TrieWalk(_PathCell(), 1 + max_tokens, 1 + max_tokens), 1 + max_tokens

    def forward(self, trie: Trie) -> tuple[Tensor, Tensor, Tensor]:
        """Tokens [texts, max_tokens], lengths, and which texts are the mean question. That one has no tokens."""
        rows = self.walk(trie, torch.zeros(self.size, dtype=torch.float64, device=trie.words.device)).long()
        return rows[:, 1:], rows[:, 0], trie.text_state > trie.node_word.size(0)
