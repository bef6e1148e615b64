"""The gate between export and a bundle: each graph must agree with the eager model on fresh inputs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.graphs import ANSWERS, JOINT, SCORES, SENSITIVITIES
from vqaprobe_core.tiles import Slot, Tile, answer_inputs, pad_regions, sensitivity_inputs
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_models.architectures.base import Architecture, pad_tokens

_TOLERANCE = 2e-4  # of the largest value; float32 rounding stays far below it, and TF32 does not
_GRADIENT_TOLERANCE = 2e-3
_SHAPES = ((1, 1, 1, 1), (2, 5, 1, 3), (3, 36, 9, 20), (5, 100, 24, 64))  # images, regions, texts, pairs

Graph = Callable[[Tensors], Tensors]


def require_close(what: str, actual: np.ndarray, expected: np.ndarray) -> None:
    if actual.shape != expected.shape:
        raise VqaProbeError(f"export refused: the {what} have shape {actual.shape}, not {expected.shape}")
    error = np.abs(actual - expected).max()
    if not error <= _TOLERANCE * np.abs(expected).max() + 1e-9:
        raise VqaProbeError(f"export refused: the {what} differ from the eager model's by {error:.3g}")


def random_tile(model: Architecture, shape: tuple[int, int, int, int], random: np.random.Generator) -> Tile:
    """Ragged images, masks, shared prefixes, and the empty and the mean question."""
    image_count, regions, text_count, pairs = shape
    scale = 2 * float(model.mean_image.abs().mean()) or 1.0
    counts = [regions, *random.integers(1, regions + 1, image_count - 1)]
    images = [scale * random.random((n, len(model.mean_image)), np.float32) for n in counts]
    slots = [Slot(i, random.random(n) < share) for i, n in enumerate(counts) for share in (1, 0.5)]
    words = model.word_embedding.num_embeddings
    stems = random.integers(0, words, (3, model.max_tokens)).tolist()
    texts: list[Tokens | None] = [
        (*stems[random.integers(3)][: random.integers(model.max_tokens)], int(random.integers(words)))
        for _ in range(text_count)
    ]
    texts += [(), None]
    return Tile(images, texts, random.integers(0, len(slots), pairs), random.integers(0, len(texts), pairs), slots)


def _fresh_tiles(model: Architecture, random: np.random.Generator) -> Iterator[Tile]:
    for shape in _SHAPES:
        tile = random_tile(model, shape, random)
        yield tile
    yield replace(tile, texts=[()], pair_text=np.zeros_like(tile.pair_text))


def _unshared(model: Architecture, tile: Tile) -> tuple[Tensor, Tensor, Tensor]:
    """Features, mask and embedded question of each pair on its own."""
    assert tile.slots is not None
    slots = [tile.slots[slot] for slot in tile.pair_slot]
    features = pad_regions(tile.images)[0][[slot.image for slot in slots]]
    mask = np.stack([np.pad(slot.visible, (0, features.shape[1] - len(slot.visible))) for slot in slots])
    if tile.pair_mean_image is not None:
        features[tile.pair_mean_image], mask[tile.pair_mean_image] = model.mean_image.numpy(), True
    with torch.no_grad():
        questions = [
            model.mean_question if text is None else model.embed_questions(*pad_tokens([text]))[0]
            for text in tile.texts
        ]
    return torch.from_numpy(features), torch.from_numpy(mask), torch.stack(questions)[tile.pair_text]


def _require_answers(graph: str, outputs: Tensors, logits: Tensor, expected: Tensor) -> None:
    """Compares the answers by their eager logits, which lets ties fall either way."""
    if outputs[ANSWERS].shape != expected.shape:
        raise VqaProbeError(f"export refused: the {graph} graph gives the wrong number of answers")
    chosen = logits.detach().gather(1, torch.from_numpy(outputs[ANSWERS]))
    require_close(f"{graph} graph's answers", chosen.numpy(), expected.detach().numpy())
    require_close(f"{graph} graph's scores", outputs[SCORES], torch.sigmoid(chosen).numpy())


def check_answer_graph(model: Architecture, run: Graph) -> None:
    random = np.random.default_rng(1)
    for round_number, tile in enumerate(_fresh_tiles(model, random)):
        tile = replace(tile, pair_mean_image=random.random(len(tile.pair_slot)) < 0.2)
        top_k = min(1 + round_number, model.answer_layer.out_features)
        outputs = run(answer_inputs(tile, top_k))
        with torch.no_grad():
            joint = model.embed_pairs(*_unshared(model, tile))
            logits = model.classify(joint)
        require_close("answer graph's joint embeddings", outputs[JOINT], joint.numpy())
        _require_answers("answer", outputs, logits, logits.topk(top_k).values)


def check_sensitivity_graph(model: Architecture, run: Graph) -> None:
    random = np.random.default_rng(2)
    errors = []
    for tile in _fresh_tiles(model, random):
        pairs = len(tile.pair_slot)
        named = random.integers(0, model.answer_layer.out_features, pairs)
        on_logits = random.random(pairs) < 0.5
        outputs = run(sensitivity_inputs(tile, np.stack([np.full(pairs, -1), named], axis=1), on_logits))
        features, mask, questions = _unshared(model, tile)
        logits = model.classify(model.embed_pairs(features.requires_grad_(), mask, questions))
        targets = torch.stack([logits.argmax(dim=1), torch.from_numpy(named)], dim=1)
        _require_answers("sensitivity", outputs, logits, logits.gather(1, targets))
        chosen = logits.gather(1, torch.from_numpy(outputs[ANSWERS]))
        values = torch.where(torch.from_numpy(on_logits)[:, None], chosen, torch.sigmoid(chosen.double()))
        for column in range(2):
            (gradient,) = torch.autograd.grad(values[:, column].sum(), features, retain_graph=True)
            # Each pair on its own scale, since confidence spreads the values over many decades.
            scale = gradient.double().norm(dim=2).amax(dim=1).numpy() + 1e-30
            difference = outputs[SENSITIVITIES][:, column] - gradient.sum(dim=2).numpy()
            errors.append(np.abs(difference).max(axis=1) / scale)
    # Not the largest: a ReLU within rounding of zero may fall on either side, which moves one pair's gradient.
    error = np.quantile(np.concatenate(errors), 0.95)
    if not error <= _GRADIENT_TOLERANCE:
        raise VqaProbeError(f"export refused: the sensitivity graph differs from autograd by {error:.2%}")
