"""An architecture: a question encoder and a fusion, from which training, graphs and gradients all come."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils.rnn import pad_sequence

from vqaprobe_core.graphs import GraphFormat
from vqaprobe_core.novelty import Metric
from vqaprobe_core.tiles import Tile, block_inputs
from vqaprobe_core.tokenizer import Keep, Tokens
from vqaprobe_core.trie import trie_inputs
from vqaprobe_models.architectures.parts import Blocks, Encoder, Fusion, Trie, blocks_of
from vqaprobe_models.architectures.sensitivity import AutogradSensitivity, probabilities
from vqaprobe_models.self_critical.losses import Explain, by_autograd


class Architecture(nn.Module):
    """Built from keyword sizes: `words`, `answers`, `features` and those of `paper_sizes`.

    `forward(features, mask, tokens, lengths)` gives the logits of one question per image. It is the
    plain reference that every exported graph must agree with.
    """

    paper_sizes: ClassVar[dict[str, int]]
    max_tokens: ClassVar[int]
    keep: ClassVar[Keep] = "first"
    max_answers: ClassVar[int]
    batch_size: ClassVar[int] = 384
    softmax: ClassVar[bool] = True  # or else a sigmoid for each answer
    sees_image: ClassVar[bool] = True
    weighs_regions: ClassVar[bool] = True  # or else each has the same sensitivity
    unit_regions: ClassVar[bool] = False  # which makes gradient × input zero
    fixed_regions: ClassVar[int] = 0  # where it takes exactly so many, and no mask
    novelty_metric: ClassVar[Metric | None] = "cosine"
    graph_format: ClassVar[GraphFormat] = "onnx"
    tile_scales: ClassVar[dict[str, float]] = {}  # by graph, where its pairs cost far more or less than usual
    strips: ClassVar[int] = 1  # more where the encoder gains from seeing many texts at once

    mean_image: Tensor  # [feature size]: the training set's mean region
    mean_question: Tensor  # the training set's mean question embedding

    def __init__(self, encoder: Encoder, fusion: Fusion, words: int, answers: int, features: int) -> None:
        super().__init__()
        self.encoder, self.fusion, self.word_count, self.answer_count = encoder, fusion, words, answers
        self.register_buffer("mean_image", torch.zeros(features))
        self.register_buffer("mean_question", torch.zeros(encoder.question_shape))

    @classmethod
    def sized(cls, sizes: dict[str, Any]) -> Self:
        return cls(**sizes)

    def forward(self, features: Tensor, mask: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        return self.fusion.classify(self.fusion(features, mask, self.encoder(tokens, lengths)))

    def probabilities(self, logits: Tensor) -> Tensor:
        return probabilities(logits, self.softmax)

    def answer_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Summed over the examples. `targets` are soft scores."""
        if self.softmax:
            return cross_entropy(logits, targets / targets.sum(dim=1, keepdim=True).clamp(min=1e-6), reduction="sum")
        return binary_cross_entropy_with_logits(logits, targets, reduction="sum")

    def start_from_prior(self, mean_scores: Tensor) -> None:
        """Saves the epochs that would go into learning how frequent each answer is."""
        prior = mean_scores.clamp(min=1e-6)
        self.fusion.get_parameter("answer.bias").data.copy_(
            prior.log() if self.softmax else torch.logit(prior, eps=1e-6)
        )

    def encode_tile(self, tile: Tile) -> tuple[Tensor, Tensor, Blocks]:
        trie, blocks = (
            {name: torch.from_numpy(array).to(self.mean_image.device) for name, array in inputs.items()}
            for inputs in (trie_inputs(tile.texts), block_inputs(tile))
        )
        return blocks.pop("features"), self.encoder.over_trie()(Trie(**trie), self.mean_question), blocks_of(**blocks)

    def tile_joint(self, tile: Tile) -> Tensor:
        return self.fusion.join_tile(*self.encode_tile(tile))

    def tile_logits(self, tile: Tile) -> Tensor:
        """What `forward` gives for the tile's pairs, with the work shared. Training calls this."""
        return self.fusion.classify(self.tile_joint(tile))

    def explained_logits(self, tile: Tile, on_logits: bool) -> tuple[Tensor, Explain]:
        """`tile_logits`, and a way to their sensitivities, or to those of the probabilities."""
        features, questions, blocks = self.encode_tile(tile)
        features = features[blocks.image[blocks.pair_block]].requires_grad_()
        logits = self.fusion.classify(
            self.fusion(features, blocks.mask[blocks.pair_block], questions[blocks.pair_text])
        )
        return logits, by_autograd(logits if on_logits else self.probabilities(logits), features)

    def unfreeze(self) -> None:
        self.requires_grad_(True)

    def stored_weights(self) -> dict[str, Tensor]:
        return self.state_dict()

    def for_graphs(self) -> Self:
        """The same model in a form that can be scripted."""
        return self

    def projection(self) -> nn.Module | None:
        """The work on an image alone, where `join_tile` can take its result after each region's features."""
        return None

    def sensitivity(self) -> nn.Module:
        """The sensitivity graph after its encoder."""
        return AutogradSensitivity(self.fusion, self.softmax)


def pad_tokens(texts: Sequence[Tokens], device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """Tokens [texts, longest or 1], padded on the right, and lengths [texts]."""
    rows = [torch.tensor(tokens or (0,)) for tokens in texts]
    return pad_sequence(rows, batch_first=True).to(device), torch.tensor(list(map(len, texts)), device=device)
