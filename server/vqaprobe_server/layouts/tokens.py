"""Models such as BLIP, which read the question beside the image and write their answer token by token."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vqaprobe_core.arrays import Mask, Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import NotFoundError
from vqaprobe_core.graphs import ANSWERS, SCORES, SENSITIVITIES
from vqaprobe_core.tiles import Tile
from vqaprobe_core.token_tiles import FREE, MAX_ANSWER_TOKENS, token_inputs
from vqaprobe_core.tokenizer import LibraryTokenizer
from vqaprobe_server.layouts.base import Layout, Run
from vqaprobe_server.planner import TileLimits

_PAIRS_PER_IMAGE = 16
_USUAL_TOKENS = 24  # a tile with longer texts is cut up, since its memory goes by pairs × the longest


class TokenLayout(Layout):
    def __init__(self, bundle: Bundle, device: str) -> None:
        tokenizer, sizes = bundle.read_tokenizer(), bundle.manifest.sizes
        assert isinstance(tokenizer, LibraryTokenizer)
        self._tokenizer, self._regions, self._end = tokenizer, sizes["regions"], sizes["end_token"]
        self.encode = tokenizer.encode

    def limits(self, graph: str, pairs: int) -> TileLimits:
        images = max(1, pairs // _PAIRS_PER_IMAGE) if graph == "answer" else pairs
        return TileLimits(pairs, images * self._regions, pairs * self._regions)

    def answers(self, tile: Tile, top_k: int, outputs: Sequence[str], run: Run) -> Tensors:
        return self._joined([run(token_inputs(part), outputs) for part in _parts(tile)])

    def target(self, answer: str) -> str:
        if len(self._tokenizer.encode(answer[:1000], special_tokens=False)) > MAX_ANSWER_TOKENS:
            raise NotFoundError(f"the model cannot give {answer[:80]!r}: it stops after {MAX_ANSWER_TOKENS} tokens")
        return answer[:1000]

    def sensitivities(self, tile: Tile, targets: np.ndarray, on_logits: Mask, times_input: Mask, run: Run) -> Tensors:
        forced = np.full((*targets.shape, MAX_ANSWER_TOKENS), FREE, np.int64)
        for place, target in np.ndenumerate(targets):
            if isinstance(target, str):
                tokens = (*self._tokenizer.encode(target, special_tokens=False), self._end)[:MAX_ANSWER_TOKENS]
                forced[place][: len(tokens)] = tokens
        # Each pair needs a gradient of its own, and so an image of its own.
        images = [tile.images[image] for image in tile.pair_image.tolist()]
        inputs = token_inputs(replace(tile, images=images, pair_slot=np.arange(len(images)), slots=None))
        extras = {"targets": forced, "times_input": times_input}
        return self._joined([run(inputs | extras, [ANSWERS, SCORES, SENSITIVITIES])])

    def _joined(self, parts: Sequence[Tensors]) -> Tensors:
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        texts = self._tokenizer.decode(outputs[ANSWERS].reshape(-1, MAX_ANSWER_TOKENS).tolist())
        return outputs | {ANSWERS: np.array(texts, object).reshape(outputs[SCORES].shape)}


def _parts(tile: Tile) -> Iterator[Tile]:
    longest = max(len(text or ()) for text in tile.texts)
    size = max(1, len(tile.pair_text) * _USUAL_TOKENS // longest)
    for start in range(0, len(tile.pair_text), size):
        pairs = slice(start, start + size)
        yield replace(tile, pair_slot=tile.pair_slot[pairs], pair_text=tile.pair_text[pairs])
