"""A GRU question encoder."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from vqaprobe_models.architectures.parts import Encoder
from vqaprobe_models.architectures.trie_walk import TrieWalk, gate_of


class GruEncoder(Encoder):
    def __init__(self, words: int, embedding: int, hidden: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, embedding)
        self.gru = nn.GRU(embedding, hidden, batch_first=True)
        self.question_shape = [hidden]

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.gru(self.embedding(tokens))[0]
        last = states[torch.arange(tokens.size(0), device=tokens.device), lengths - 1]
        return last * (lengths > 0).unsqueeze(1)

    def over_trie(self) -> nn.Module:
        return TrieWalk(_GruCell(self), self.gru.hidden_size, self.gru.hidden_size)


class _GruCell(nn.Module):
    def __init__(self, encoder: GruEncoder) -> None:
        super().__init__()
        self.embedding = encoder.embedding
        self.input_weight, self.state_weight, self.input_bias, self.state_bias = encoder.gru.parameters()
        self.hidden = encoder.gru.hidden_size

    def read(self, words: Tensor) -> Tensor:
        return linear(self.embedding(words), self.input_weight, self.input_bias)

    def forward(self, read: Tensor, word: Tensor, previous: Tensor, parent: Tensor) -> Tensor:
        recalled = linear(previous, self.state_weight, self.state_bias)
        reset = torch.sigmoid(self.gate(read, word, 0) + self.gate(recalled, parent, 0))
        update = torch.sigmoid(self.gate(read, word, 1) + self.gate(recalled, parent, 1))
        candidate = torch.tanh(self.gate(read, word, 2) + reset * self.gate(recalled, parent, 2))
        return candidate + update * (previous.index_select(0, parent) - candidate)

    def gate(self, gates: Tensor, rows: Tensor, gate: int) -> Tensor:
        return gate_of(gates, rows, gate, 3, self.hidden)
