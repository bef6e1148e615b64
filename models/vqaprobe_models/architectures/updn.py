"""Bottom-up and top-down attention (Anderson et al. 2018), at the sizes of Wu and Mooney 2019."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from vqaprobe_core.tiles import Tile
from vqaprobe_models.architectures.base import Architecture
from vqaprobe_models.architectures.gru import GruEncoder
from vqaprobe_models.architectures.updn_fusion import UpDnFusion
from vqaprobe_models.architectures.updn_sensitivity import UpDnSensitivity, sigmoid_slope
from vqaprobe_models.self_critical.losses import Explain


class _Keys(nn.Module):
    def __init__(self, fusion: UpDnFusion) -> None:
        super().__init__()
        self.region_key = fusion.region_key

    def forward(self, features: Tensor) -> tuple[Tensor]:
        return (torch.relu_(self.region_key(features)),)


class UpDn(Architecture):
    paper_sizes: ClassVar[dict[str, int]] = {"embedding": 300, "hidden": 1280}
    max_tokens, max_answers, softmax, strips = 14, 3129, False, 4
    tile_scales: ClassVar[dict[str, float]] = {"sensitivity": 8}

    fusion: UpDnFusion

    def __init__(self, words: int, answers: int, features: int, embedding: int, hidden: int) -> None:
        encoder = GruEncoder(words, embedding, hidden)
        super().__init__(encoder, UpDnFusion(features, hidden, answers), words, answers, features)

    def projection(self) -> nn.Module:
        return _Keys(self.fusion)

    def sensitivity(self) -> nn.Module:
        return UpDnSensitivity(self.fusion)

    def explained_logits(self, tile: Tile, on_logits: bool) -> tuple[Tensor, Explain]:
        features, questions, blocks = self.encode_tile(tile)
        sensitivity = UpDnSensitivity(self.fusion)
        trace = sensitivity.trace(features, questions, blocks, torch.zeros_like(blocks.pair_cell, dtype=torch.bool))

        def explain(answers: Tensor, weights: Tensor) -> Tensor:
            if not on_logits:
                weights = weights * sigmoid_slope(trace.logits.gather(1, answers))
            rows = nn.functional.embedding(answers, self.fusion.answer.weight)
            return sensitivity.of_rows(trace, blocks, torch.bmm(weights.unsqueeze(1), rows)).squeeze(1)

        return trace.logits, explain
