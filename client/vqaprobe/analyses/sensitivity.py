"""How much of an answer's sensitivity (Wu and Mooney 2019, eq. 1) lies in one region."""

from typing import Any

import numpy as np

from vqaprobe_core.arrays import Floats
from vqaprobe_core.scoring import percent


class Concentration:
    """Keeps two numbers per question, not its sensitivities."""

    def __init__(self) -> None:
        self._top_shares: list[float] = []
        self._even_shares: list[float] = []

    def add(self, sensitivities: Floats) -> None:
        magnitudes = np.abs(sensitivities)
        if total := magnitudes.sum():
            self._top_shares.append(float(magnitudes.max() / total))
            self._even_shares.append(1 / len(magnitudes))

    def analyse(self) -> dict[str, Any]:
        return {
            "questions": len(self._top_shares),
            "top_region_share": percent(np.array(self._top_shares)),
            "even_share": percent(np.array(self._even_shares)),
        }
