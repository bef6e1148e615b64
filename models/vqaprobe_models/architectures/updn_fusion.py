"""UpDn after its question encoder: product attention, product fusion and the classifier."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqaprobe_models.architectures.parts import Blocks, Fusion, masked_softmax


class Attention(NamedTuple):
    """By block."""

    features: Tensor  # [blocks, regions, features]
    keys: Tensor  # [blocks, regions, hidden]
    queries: Tensor  # [blocks, width, hidden]
    logits: Tensor  # [blocks, width, regions]
    weights: Tensor  # [blocks, width, regions]
    attended: Tensor  # [blocks × width, features]


class ProductFusion(Fusion):
    """What follows attention."""

    def add_product(self, features: int, hidden: int, answers: int) -> None:
        self.joint_size = hidden
        self.image_value = nn.Linear(features, hidden)
        self.question_gate = nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(0.5)
        self.widen = nn.Linear(hidden, 2 * hidden)
        self.answer = nn.Linear(2 * hidden, answers)
        # Under PyTorch's default the product starts so small that a small data set is learned late, and worse.
        for layer in (self.image_value, self.question_gate, self.widen):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        # Random biases would tilt an untrained model towards one answer.
        nn.init.zeros_(self.widen.bias)
        nn.init.zeros_(self.answer.bias)

    def classify(self, joint: Tensor) -> Tensor:
        logits: Tensor = self.answer(self.widened(joint))
        return logits

    def gate(self, questions: Tensor) -> Tensor:
        return torch.relu(self.question_gate(questions))

    def value(self, attended: Tensor) -> Tensor:
        return torch.relu(self.image_value(attended))

    def widened(self, joint: Tensor) -> Tensor:
        hidden: Tensor = self.dropout(torch.relu(self.widen(joint)))
        return hidden


class UpDnFusion(ProductFusion):
    def __init__(self, features: int, hidden: int, answers: int) -> None:
        super().__init__()
        self.region_key = nn.Linear(features, hidden)
        self.question_query = nn.Linear(hidden, hidden)
        self.attention_weight = nn.Parameter(torch.randn(hidden) / hidden**0.5)
        self.add_product(features, hidden, answers)

    def forward(self, features: Tensor, mask: Tensor, questions: Tensor) -> Tensor:
        keys = torch.relu_(self.region_key(features))
        attention = self.attend(features, keys, mask, self.query(questions).unsqueeze(1))
        return self.value(attention.attended) * self.gate(questions)

    def join_tile(self, features: Tensor, questions: Tensor, blocks: Blocks) -> Tensor:
        if features.size(2) > self.region_key.in_features:
            attended = self.attend_projected(features, questions, blocks)
        else:
            attended = self.attend_tile(features, questions, blocks).attended.index_select(0, blocks.pair_cell)
        return self.value(attended) * self.gate(questions).index_select(0, blocks.pair_text)

    def query(self, questions: Tensor) -> Tensor:
        return torch.relu(self.question_query(questions)) * self.attention_weight

    def attend(self, features: Tensor, keys: Tensor, mask: Tensor, queries: Tensor) -> Attention:
        logits = torch.bmm(queries, keys.transpose(1, 2))
        weights = masked_softmax(logits, mask.unsqueeze(1))
        return Attention(features, keys, queries, logits, weights, torch.bmm(weights, features).flatten(0, 1))

    def attend_tile(self, features: Tensor, questions: Tensor, blocks: Blocks) -> Attention:
        keys = torch.relu_(self.region_key(features)).index_select(0, blocks.image)
        queries = nn.functional.embedding(blocks.text, self.query(questions))
        return self.attend(features.index_select(0, blocks.image), keys, blocks.mask, queries)

    def attend_projected(self, joined: Tensor, questions: Tensor, blocks: Blocks) -> Tensor:
        """[pairs, features], where each region's key follows its features. Zeros in the queries spare a cut."""
        joined, size = joined.index_select(0, blocks.image), self.region_key.in_features
        queries = nn.functional.embedding(blocks.text, nn.functional.pad(self.query(questions), (size, 0)))
        attended = self.attend(joined, joined, blocks.mask, queries).attended
        return attended.narrow(1, 0, size).index_select(0, blocks.pair_cell)
