"""Many texts in two arrays, which cost far less than tuples to send to another process, to select and to free."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from vqaprobe_core.arrays import Indices, Mask
from vqaprobe_core.tokenizer import Tokens


class PackedTexts(Sequence[Tokens | None]):
    def __init__(self, tokens: np.ndarray, lengths: Indices, is_none: Mask) -> None:
        self.tokens, self.lengths, self.is_none = tokens, lengths, is_none
        self._ends = lengths.cumsum()

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        end = self._ends[index]
        return None if self.is_none[index] else tuple(self.tokens[end - self.lengths[index] : end].tolist())

    def take(self, indices: Indices) -> "PackedTexts":
        lengths = self.lengths[indices]
        shifts = np.repeat(self._ends[indices] - lengths.cumsum(), lengths)
        return PackedTexts(self.tokens[np.arange(len(shifts)) + shifts], lengths, self.is_none[indices])


def packed(texts: Sequence[Tokens | None]) -> PackedTexts:
    if isinstance(texts, PackedTexts):
        return texts
    sequences = [text or () for text in texts]
    tokens, lengths = np.fromiter(chain.from_iterable(sequences), np.int32), np.fromiter(map(len, sequences), np.int64)
    return PackedTexts(tokens, lengths, np.array([text is None for text in texts], bool))
