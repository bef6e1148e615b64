"""A GRU question encoder that reads padded tokens or a trie."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class GruEncoder(nn.Module):
    def __init__(self, words: int, embedding: int, hidden: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, embedding)
        self.gru = nn.GRU(embedding, hidden, batch_first=True)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.gru(self.embedding(tokens))[0]
        last = states[torch.arange(len(tokens), device=tokens.device), lengths - 1]
        return last * (lengths > 0).unsqueeze(1)


class TrieGru(nn.Module):
    """The same encoder, on the same parameters, over the layout of `vqaprobe_core.trie`."""

    def __init__(self, encoder: GruEncoder) -> None:
        super().__init__()
        self.embedding = encoder.embedding
        self.input_weight, self.state_weight, self.input_bias, self.state_bias = encoder.gru.parameters()
        self.hidden = encoder.gru.hidden_size

    def forward(
        self,
        words: Tensor,
        node_word: Tensor,
        node_parent: Tensor,
        parents: Tensor,
        depth_starts: Tensor,
        text_state: Tensor,
        mean_question: Tensor,
    ) -> Tensor:
        gates = 2 * self.hidden  # reset and update come first, then the candidate
        from_words = linear(self.embedding(words), self.input_weight, self.input_bias)
        state = torch.zeros_like(mean_question).unsqueeze(0)
        states = [state]
        for depth in range(depth_starts.size(0) - 1):
            start, end = depth_starts[depth], depth_starts[depth + 1]
            first, last = int(start[0]), int(end[0])
            parent = node_parent[first:last]
            # Only the nodes that have children meet the recurrent weights.
            previous = state.index_select(0, parents[int(start[1]) : int(end[1])])
            from_state = linear(previous, self.state_weight, self.state_bias).index_select(0, parent)
            from_word = from_words.index_select(0, node_word[first:last])
            opened = torch.sigmoid(from_word[:, :gates] + from_state[:, :gates])
            reset, update = opened[:, : self.hidden], opened[:, self.hidden :]
            candidate = torch.tanh(from_word[:, gates:] + reset * from_state[:, gates:])
            state = candidate + update * (previous.index_select(0, parent) - candidate)
            states.append(state)
        states.append(mean_question.unsqueeze(0))
        return torch.cat(states).index_select(0, text_state)
