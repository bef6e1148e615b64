"""From joint embeddings to the best answers and their scores."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from vqaprobe_models.architectures.parts import Fusion
from vqaprobe_models.architectures.sensitivity import probabilities
from vqaprobe_models.architectures.updn_fusion import ProductFusion

SCREENED_FROM = 256  # answers; among fewer, screening costs more than it saves


class PlainChoice(nn.Module):
    def __init__(self, fusion: Fusion, softmax: bool) -> None:
        super().__init__()
        self.fusion, self.softmax = fusion, softmax

    def forward(self, joint: Tensor, k: int, screen: bool) -> tuple[Tensor, Tensor]:
        logits = self.fusion.classify(joint)
        answers = torch.topk(logits, k, dim=1)[1]
        return answers, probabilities(logits, self.softmax).gather(1, answers)


class ScreenedChoice(nn.Module):
    """Gives `PlainChoice`'s result, with float32 products only for the answers that can be among the best.

    For x and w rounded to x' and w', x·w ≤ x'·w' + |x| |w − w'| + |x − x'| |w'| by Cauchy and Schwarz. So an
    8-bit product puts a ceiling on every logit, whatever the weights. A softmax would need all the logits.
    """

    rounded: Tensor  # [hidden, answers], in steps
    steps: Tensor  # [answers]
    allowances: Tensor  # [3, answers]: the bias, |w − w'| and |w'|

    def __init__(self, fusion: ProductFusion) -> None:
        super().__init__()
        # With 7 bits for x, processors that add pairs of products in 16 bits cannot saturate.
        self.fusion, self.levels = fusion, 127.0
        self.group = 64  # pairs that share candidates; neighbours have one image, and so similar answers
        weight = fusion.answer.weight.detach()
        steps = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-20) / self.levels
        rounded = (weight / steps).round()
        norms = (weight - rounded * steps).norm(dim=1), (rounded * steps).norm(dim=1)
        self.register_buffer("rounded", rounded.to(torch.int8).T.contiguous())
        self.register_buffer("steps", steps.flatten())
        self.register_buffer("allowances", torch.stack([fusion.answer.bias.detach(), *norms]))

    def forward(self, joint: Tensor, k: int, screen: bool) -> tuple[Tensor, Tensor]:
        hidden, layer = self.fusion.widened(joint), self.fusion.answer
        if screen:
            group, possible = self.group, self.possible(hidden, k)
        else:
            group, possible = hidden.size(0), torch.ones_like(self.steps, dtype=torch.bool).unsqueeze(0)
        answers: list[Tensor] = []
        logits: list[Tensor] = []
        for number in range(possible.size(0)):
            candidates, rows = possible[number].nonzero().flatten(), hidden[number * group : (number + 1) * group]
            exact = linear(rows, layer.weight.index_select(0, candidates), layer.bias.index_select(0, candidates))
            best, places = torch.topk(exact, k, dim=1)
            answers.append(candidates[places])
            logits.append(best)
        return torch.cat(answers), torch.sigmoid(torch.cat(logits))

    def possible(self, hidden: Tensor, k: int) -> Tensor:
        """[groups, answers]: whether the answer may be among the k best for some pair of the group."""
        step, layer = hidden.amax(dim=1, keepdim=True).clamp(min=1e-20) / self.levels, self.fusion.answer
        ceilings = self.ceilings(hidden / step, step)
        # Any k logits put a floor under the k-th best.
        highest, favourites = torch.topk(ceilings, k, dim=1)
        exact = (embedding(favourites, layer.weight) * hidden.unsqueeze(1)).sum(dim=2) + layer.bias[favourites]
        floors = torch.minimum(exact / step, highest).amin(dim=1, keepdim=True)
        groups = torch.arange((hidden.size(0) + self.group - 1) // self.group).unsqueeze(1)
        members = (torch.arange(hidden.size(0)) // self.group == groups).float()
        return members @ (ceilings < floors).float() < members.sum(dim=1, keepdim=True)

    def ceilings(self, scaled: Tensor, step: Tensor) -> Tensor:
        """In each pair's steps, as `scaled` is. That follows a ReLU, so it is not negative."""
        rounded = (scaled + 0.5).to(torch.int8)
        products = torch._int_mm(rounded, self.rounded).float() * self.steps
        lengths = [torch.norm(rows, 2, dim=1, keepdim=True) for rows in (scaled, scaled - rounded.float())]
        return torch.addmm(products, torch.cat([1 / step, lengths[0], lengths[1]], dim=1), self.allowances)
