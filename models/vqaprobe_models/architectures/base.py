"""What training and export need from an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vqaprobe_core.tiles import Tile
from vqaprobe_core.tokenizer import Tokens


class Architecture(nn.Module, ABC):
    """Built from keyword sizes, which include `words`, `answers`, `features`, `embedding` and `hidden`.

    `forward(features, mask, tokens, lengths)` gives the logits of one question per image. It is the
    plain reference that every exported graph must agree with.
    """

    max_tokens: ClassVar[int]
    paper_sizes: ClassVar[dict[str, int]]

    mean_image: Tensor  # [feature size]: the training set's mean region
    mean_question: Tensor  # the training set's mean question embedding

    @property
    @abstractmethod
    def word_embedding(self) -> nn.Embedding: ...

    @property
    @abstractmethod
    def answer_layer(self) -> nn.Linear: ...

    @abstractmethod
    def embed_questions(self, tokens: Tensor, lengths: Tensor) -> Tensor: ...

    @abstractmethod
    def embed_pairs(self, features: Tensor, mask: Tensor, questions: Tensor) -> Tensor:
        """The joint embedding of each image with its embedded question."""

    @abstractmethod
    def classify(self, joint: Tensor) -> Tensor: ...

    @abstractmethod
    def tile_logits(self, tile: Tile) -> Tensor:
        """What `forward` gives for the tile's pairs, with the work shared. Training calls this."""

    @abstractmethod
    def answer_graph(self) -> nn.Module: ...

    @abstractmethod
    def sensitivity_graph(self) -> nn.Module: ...

    def forward(self, features: Tensor, mask: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        return self.classify(self.embed_pairs(features, mask, self.embed_questions(tokens, lengths)))


def pad_tokens(texts: Sequence[Tokens], device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """Tokens [texts, longest or 1], padded on the right, and lengths [texts]."""
    rows = [torch.tensor(tokens or (0,)) for tokens in texts]
    return pad_sequence(rows, batch_first=True).to(device), torch.tensor(list(map(len, texts)), device=device)
