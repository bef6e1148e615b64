"""Eq. 1 of Wu and Mooney 2019, in TorchScript, for any architecture."""

import torch
from torch import Tensor


def region_sensitivities(
    logits: Tensor, shift: Tensor, targets: Tensor, on_logits: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Answers and scores [pairs, k], and S(a, v_i) [pairs, k, regions].

    `logits` were computed with `shift` [pairs, regions, 1] added to every feature of a region. The
    derivative by that shift is the sum of the gradient over the region's features.
    """
    ranked = torch.topk(logits.detach(), min(targets.size(1), logits.size(1)), dim=1)[1]
    answers = torch.where(targets < 0, ranked.gather(1, (-1 - targets).clamp(min=0)), targets)
    chosen = logits.gather(1, answers)
    columns: list[Tensor] = []
    for column in range(targets.size(1)):
        gradient = torch.autograd.grad([chosen[:, column].sum()], [shift], retain_graph=True)[0]
        assert gradient is not None
        columns.append(gradient.squeeze(2))
    chosen = chosen.detach()
    scores = torch.sigmoid(chosen)
    # p(1 − p) would round to zero for a confident answer.
    slope = torch.where(on_logits.unsqueeze(1), torch.ones_like(scores), scores * torch.sigmoid(-chosen))
    return answers, scores, torch.stack(columns, dim=1) * slope.unsqueeze(2)
