"""Models behind a chat endpoint. An image is one row with a JPEG file's bytes, and a text is its UTF-8 bytes."""

from collections.abc import Sequence

import numpy as np

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.chat import Refusal
from vqaprobe_core.graphs import ANSWERS, SCORES
from vqaprobe_core.tiles import Tile
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_server.layouts.base import Layout, Run
from vqaprobe_server.planner import TileLimits


class ChatLayout(Layout):
    def __init__(self, bundle: Bundle, device: str) -> None:
        assert bundle.manifest.endpoint
        self._endpoint, self.encode = bundle.manifest.endpoint, _utf8

    def limits(self, graph: str, pairs: int) -> TileLimits:
        return TileLimits(pairs, pairs, pairs)

    def answers(self, tile: Tile, top_k: int, outputs: Sequence[str], run: Run) -> Tensors:
        photos = np.array([image.tobytes() for image in tile.images], object)
        prompts = [self._endpoint.prompt.replace("{question}", bytes(text or ()).decode()) for text in tile.texts]
        inputs = {"photos": photos[tile.pair_image], "prompts": np.array(prompts, object)[tile.pair_text]}
        answers = [[_answer(reply)] for reply in run(inputs, [ANSWERS])[ANSWERS]]
        return {ANSWERS: np.array(answers, object), SCORES: np.full((len(answers), 1), np.nan, np.float32)}

    def faults(self, answers: np.ndarray) -> dict[int, str]:
        return {pair: answer for pair, answer in enumerate(answers[:, 0]) if isinstance(answer, Refusal)}


def _utf8(text: str) -> Tokens:
    return tuple(text.encode())


def _answer(reply: str) -> str:
    """A probe must not count "Yes." against "yes" as a change."""
    return reply if isinstance(reply, Refusal) else " ".join(reply.lower().split()).rstrip(".!")
