"""The layers of BLIP's text encoder and decoder, on the pretrained weights, in a form that can be scripted."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, gelu


class Packing(NamedTuple):
    """The layout of `vqaprobe_core.token_tiles`."""

    lengths: Tensor
    pair_rows: Tensor
    pair_cell: Tensor
    image_rows: Tensor
    image_cell: Tensor


class Attention(nn.Module):
    """Keys and values are made apart from their use, so that many queries can share them."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        self.query, self.key, self.value = source.self.query, source.self.key, source.self.value
        self.output, self.norm = source.output.dense, source.output.LayerNorm
        self.heads: int = source.self.num_attention_heads
        self.head_size: int = source.self.attention_head_size

    def by_head(self, rows: Tensor) -> Tensor:
        """[groups, rows, size] as [groups, heads, rows, head size]."""
        return rows.reshape(rows.size(0), rows.size(1), self.heads, self.head_size).transpose(1, 2)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        # Flattened, or ONNX Runtime would join the keys' two transposes into one slow copy.
        flat_queries, flat_keys = (
            self.by_head(queries * self.head_size**-0.5).flatten(0, 1),
            self.by_head(keys).flatten(0, 1),
        )
        scores = torch.bmm(flat_queries, flat_keys.transpose(1, 2))
        return scores.view(keys.size(0), self.heads, queries.size(1), keys.size(1))

    def mix(self, scores: Tensor, values: Tensor) -> Tensor:
        """[groups × queries, size]"""
        mixed = torch.matmul(torch.softmax(scores, dim=3), self.by_head(values))
        return mixed.transpose(1, 2).reshape(-1, self.heads * self.head_size)

    def forward(self, states: Tensor, mixed: Tensor) -> Tensor:
        updated: Tensor = self.norm(states + self.output(mixed))
        return updated


class FeedForward(nn.Module):
    def __init__(self, source: Any) -> None:
        super().__init__()
        self.widen, self.narrow, self.norm = source.intermediate.dense, source.output.dense, source.output.LayerNorm

    def forward(self, states: Tensor) -> Tensor:
        updated: Tensor = self.norm(states + self.narrow(gelu(self.widen(states))))
        return updated


class _Layer(nn.Module):
    def __init__(self, source: Any) -> None:
        super().__init__()
        self.own, self.cross = Attention(source.attention), Attention(source.crossattention)
        self.feed_forward = FeedForward(source)


class EncoderLayer(_Layer):
    def forward(self, states: Tensor, features: Tensor, packing: Packing, bias: Tensor) -> Tensor:
        """Only attention sees padding, and each image's keys and values are made once."""
        rows = packing.pair_rows
        scores = self.own.scores(embedding(rows, self.own.query(states)), embedding(rows, self.own.key(states)))
        mixed = self.own.mix(scores + bias, embedding(rows, self.own.value(states)))
        states = self.own(states, mixed.index_select(0, packing.pair_cell))
        scores = self.cross.scores(embedding(packing.image_rows, self.cross.query(states)), self.cross.key(features))
        mixed = self.cross.mix(scores, self.cross.value(features))
        updated: Tensor = self.feed_forward(self.cross(states, mixed.index_select(0, packing.image_cell)))
        return updated


class DecoderLayer(_Layer):
    def remember(self, question: Tensor) -> Tensor:
        """The keys and values of the questions' tokens, as [2, tokens, size]."""
        return torch.stack([self.cross.key(question), self.cross.value(question)])

    def forward(
        self, states: Tensor, past: Tensor, memory: Tensor, rows: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One further token. `past` [2, pairs, steps, size] has the keys and values so far, after one blank step."""
        past = torch.cat([past, torch.stack([self.own.key(states), self.own.value(states)]).unsqueeze(2)], dim=2)
        scores = self.own.scores(self.own.query(states).unsqueeze(1), past[0][:, 1:])
        states = self.own(states, self.own.mix(scores, past[1][:, 1:]))
        scores = self.cross.scores(self.cross.query(states).unsqueeze(1), embedding(rows, memory[0]))
        states = self.feed_forward(self.cross(states, self.cross.mix(scores + bias, embedding(rows, memory[1]))))
        return states, past


class Embeddings(nn.Module):
    def __init__(self, source: Any) -> None:
        super().__init__()
        self.words, self.positions, self.norm = source.word_embeddings, source.position_embeddings, source.LayerNorm

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        embedded: Tensor = self.norm(self.words(tokens) + self.positions(positions))
        return embedded
