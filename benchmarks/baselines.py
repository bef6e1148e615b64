"""The PyTorch loops that a researcher would write. Their variants come ready-made, outside the timing."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from benchmarks.timing import Contender
from vqaprobe_core.store import ImageStore
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_models.trained import TrainedModel

Variant = tuple[int, str]  # the image's position in the store, and the text
Pair = tuple[int, Tokens]
TIE = 1e-5  # of the largest logit


def deduplicated(model: TrainedModel, variants: Sequence[Variant]) -> tuple[list[Pair], list[Pair]]:
    """Each variant's pair, and the distinct pairs by length."""
    tokens = {text: model.tokenizer.encode(text) for text in {text for _, text in variants}}
    pairs = [(image, tokens[text]) for image, text in variants]
    return pairs, sorted(dict.fromkeys(pairs), key=lambda pair: len(pair[1]))


class Baselines:
    def __init__(self, model: TrainedModel, store: ImageStore, device: str) -> None:
        self._model, self._device = model, device
        self._module = model.module.to(device)
        # Resident on the device, as a researcher with enough memory would have it.
        self._features = torch.from_numpy(np.stack([store.regions(i).features for i in range(len(store))])).to(device)
        self._gathered = self._features[:0].clone()  # reused, since fresh pages are slow

    def naive(self, variants: Sequence[Variant]) -> list[int]:
        """Every variant, in batches of 256 padded to 14 words."""
        pairs = [(image, self._model.tokenizer.encode(text)) for image, text in variants]
        return self._answers(pairs, 256, self._module.max_tokens)

    def careful(self, variants: Sequence[Variant], batch_size: int) -> list[int]:
        """Without the duplicates, in batches sorted by length and padded to their longest."""
        pairs, distinct = deduplicated(self._model, variants)
        answers = dict(zip(distinct, self._answers(distinct, batch_size), strict=True))
        return [answers[pair] for pair in pairs]

    def count_wrong(
        self, variants: Sequence[Variant], products: Sequence[Contender], loops: Sequence[Contender]
    ) -> int:
        """The answers that differ, other than by a tie within rounding for the text alone."""
        wrong = 0
        for product, loop in itertools.product(products, loops):
            differing = ties = 0
            for (image, text), ours, theirs in zip(variants, product.result, loop.result, strict=False):
                if ours != theirs:
                    logits = self.logits([(image, self._model.tokenizer.encode(text))])[0]
                    differing += 1
                    ties += bool(logits.max() - logits[ours] <= TIE * logits.abs().max())
            wrong += differing - ties
            print(
                f"{product.name} against {loop.name}: {differing} of {len(loop.result):,} answers differ, "
                f"{ties} of them ties; {len(set(loop.result))} distinct answers"
            )
        return wrong

    @torch.inference_mode()
    def logits(self, pairs: Sequence[tuple[int, Tokens]], width: int = 0) -> Tensor:
        lengths = [len(tokens) for _, tokens in pairs]
        width = width or max(1, *lengths)
        tokens = torch.tensor([tokens + (0,) * (width - len(tokens)) for _, tokens in pairs], device=self._device)
        if len(self._gathered) < len(pairs):
            self._gathered = self._features.new_empty(len(pairs), *self._features.shape[1:])
        images = torch.tensor([image for image, _ in pairs], device=self._device)
        features = torch.index_select(self._features, 0, images, out=self._gathered[: len(pairs)])
        mask = torch.ones(features.shape[:2], dtype=torch.bool, device=self._device)
        return self._module.forward(features, mask, tokens, torch.tensor(lengths, device=self._device))

    def _answers(self, pairs: Sequence[tuple[int, Tokens]], batch_size: int, width: int = 0) -> list[int]:
        starts = range(0, len(pairs), batch_size)
        return torch.cat([self.logits(pairs[i : i + batch_size], width).argmax(dim=1) for i in starts]).tolist()
