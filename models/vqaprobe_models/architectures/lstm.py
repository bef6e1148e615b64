"""A question encoder of two stacked LSTMs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.nn.utils.rnn import pack_padded_sequence

from vqaprobe_models.architectures.parts import Encoder
from vqaprobe_models.architectures.trie_walk import TrieWalk


class LstmEncoder(Encoder):
    """A question is both layers' last hidden states and, `with_cells`, their cell states after those."""

    def __init__(self, embedding: nn.Module, size: int, hidden: int, with_cells: bool) -> None:
        """`embedding` turns tokens into vectors of that `size`."""
        super().__init__()
        self.embedding, self.lstm = embedding, nn.LSTM(size, hidden, num_layers=2, batch_first=True)
        self.question_shape = [(4 if with_cells else 2) * hidden]

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(self.embedding(tokens), lengths.clamp(min=1).cpu(), True, enforce_sorted=False)
        hidden, cells = self.lstm(packed)[1]
        return torch.cat([*hidden, *cells], dim=1)[:, : self.question_shape[0]] * (lengths > 0).unsqueeze(1)

    def over_trie(self) -> nn.Module:
        return TrieWalk(_LstmCell(self), 4 * self.lstm.hidden_size, self.question_shape[0])


class _LstmCell(nn.Module):
    def __init__(self, encoder: LstmEncoder) -> None:
        super().__init__()
        self.embedding, self.quarters = encoder.embedding, [encoder.lstm.hidden_size] * 4
        weights = list(encoder.lstm.parameters())
        self.word_weight, self.lower_weight, self.word_bias, self.lower_bias = weights[:4]
        self.rising_weight, self.upper_weight, self.rising_bias, self.upper_bias = weights[4:]

    def read(self, words: Tensor) -> Tensor:
        return linear(self.embedding(words), self.word_weight, self.word_bias)

    def forward(self, read: Tensor, word: Tensor, previous: Tensor, parent: Tensor) -> Tensor:
        lower, upper, lower_cell, upper_cell = previous.split(self.quarters, dim=1)
        gates = read.index_select(0, word) + linear(lower, self.lower_weight, self.lower_bias).index_select(0, parent)
        lower, lower_cell = self.step(gates, lower_cell.index_select(0, parent))
        gates = linear(lower, self.rising_weight, self.rising_bias)
        gates = gates + linear(upper, self.upper_weight, self.upper_bias).index_select(0, parent)
        upper, upper_cell = self.step(gates, upper_cell.index_select(0, parent))
        return torch.cat([lower, upper, lower_cell, upper_cell], dim=1)

    def step(self, gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        admit, keep, candidate, emit = gates.split(self.quarters, dim=1)
        cell = torch.sigmoid(keep) * cell + torch.sigmoid(admit) * torch.tanh(candidate)
        return torch.sigmoid(emit) * torch.tanh(cell), cell
