"""The gate between export and a bundle: each graph must agree with the eager model on fresh inputs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.graphs import ANSWERS, JOINT, PROJECTION, SCORES, SENSITIVITIES
from vqaprobe_core.tiles import Slot, Tile, answer_inputs, sensitivity_inputs
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_models.architectures.base import Architecture, pad_tokens

_TOLERANCE = 2e-4  # of the largest value; float32 rounding stays far below it, and TF32 does not
_GRADIENT_TOLERANCE = 2e-3
_SHAPES = ((1, 1, 1, 1), (2, 5, 1, 3), (3, 36, 9, 20), (5, 100, 24, 64))  # images, regions, texts, pairs
_STRIP_ROWS = 1000  # which cuts the larger shapes into several strips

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
    if model.fixed_regions:
        images = [scale * random.random((model.fixed_regions, len(model.mean_image)), np.float32) for _ in counts]
        slots = [Slot(i, np.ones(model.fixed_regions, bool)) for i in range(image_count)]
    words = model.word_count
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


def _alone(model: Architecture, tile: Tile) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Features, mask and embedded question of each pair, as a batch of one without padding."""
    assert tile.slots is not None
    with torch.no_grad():
        questions = [
            model.mean_question.unsqueeze(0) if text is None else model.encoder(*pad_tokens([text]))
            for text in tile.texts
        ]
    for slot, text in zip(map(tile.slots.__getitem__, tile.pair_slot), tile.pair_text, strict=True):
        yield torch.tensor(tile.images[slot.image][None]), torch.tensor(slot.visible[None]), questions[text]


def _require_answers(graph: str, model: Architecture, outputs: Tensors, logits: Tensor, targets: Tensor) -> None:
    """Compares the answers by their eager logits, which lets ties fall either way."""
    if outputs[ANSWERS].shape != targets.shape:
        raise VqaProbeError(f"export refused: the {graph} graph gives the wrong number of answers")
    answers = torch.from_numpy(outputs[ANSWERS])
    require_close(f"{graph} graph's answers", logits.gather(1, answers).numpy(), logits.gather(1, targets).numpy())
    require_close(f"{graph} graph's scores", outputs[SCORES], model.probabilities(logits).gather(1, answers).numpy())


def check_answer_graph(model: Architecture, run: Graph) -> None:
    random = np.random.default_rng(1)
    for round_number, tile in enumerate(_fresh_tiles(model, random)):
        top_k = min(1 + round_number, model.answer_count)
        outputs = run(answer_inputs(tile, top_k, _STRIP_ROWS, screen=round_number != 1))
        with torch.no_grad():
            joint = torch.cat([model.fusion(*pair) for pair in _alone(model, tile)])
            logits = model.fusion.classify(joint)
        require_close("answer graph's joint embeddings", outputs[JOINT], joint.numpy())
        _require_answers("answer", model, outputs, logits, logits.topk(top_k).indices)


def after_projecting(project: Graph, answer: Graph) -> Graph:
    def run(inputs: Tensors) -> Tensors:
        projections = project({"features": inputs["features"]})[PROJECTION]
        return answer(inputs | {"features": np.concatenate([inputs["features"], projections], axis=2)})

    return run


def check_sensitivity_graph(model: Architecture, run: Graph) -> None:
    random = np.random.default_rng(2)
    errors = []
    for tile in _fresh_tiles(model, random):
        pairs = len(tile.pair_slot)
        named = random.integers(0, model.answer_count, pairs)
        on_logits, times_input = random.random((2, pairs)) < 0.5
        outputs = run(sensitivity_inputs(tile, np.stack([np.full(pairs, -1), named], axis=1), on_logits, times_input))
        rows = []
        for pair, (features, mask, question) in enumerate(_alone(model, tile)):
            rows.append(model.fusion.classify(model.fusion(features.requires_grad_(), mask, question)))
            values = rows[-1] if on_logits[pair] else model.probabilities(rows[-1].double())
            direction = features.detach() if times_input[pair] else torch.ones_like(features)
            for answer, found in zip(outputs[ANSWERS][pair], outputs[SENSITIVITIES][pair], strict=True):
                terms = (torch.autograd.grad(values[0, answer], features, retain_graph=True)[0] * direction)[0].double()
                expected = np.pad(terms.sum(dim=1).numpy(), (0, len(found) - len(terms)))
                # Each pair on its own scale, since confidence spreads the values over many decades.
                errors.append(np.abs(found - expected).max() / (float(terms.norm(dim=1).max()) + 1e-30))
        logits = torch.cat(rows).detach()
        targets = torch.stack([logits.argmax(dim=1), torch.from_numpy(named)], dim=1)
        _require_answers("sensitivity", model, outputs, logits, targets)
    # Not the largest: a ReLU within rounding of zero may fall on either side, which moves one pair's gradient.
    require_near_autograd(float(np.quantile(errors, 0.95)))


def require_near_autograd(error: float) -> None:
    if not error <= _GRADIENT_TOLERANCE:
        raise VqaProbeError(f"export refused: the sensitivity graph differs from autograd by {error:.2%}")
