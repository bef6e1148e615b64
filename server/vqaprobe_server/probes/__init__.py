"""The probes that turn a question into variants, by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vqaprobe_core.arrays import Indices
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_server.probes import cross_image, partial, pos_drop
from vqaprobe_server.probes.rows import Batch, Rows, text_rows

PROBES: dict[str, Callable[[Batch], Rows]] = {
    "partial": partial.expand,
    "pos-drop": pos_drop.expand,
    "cross-image": cross_image.expand,
}


@dataclass(frozen=True)
class Variants:
    """Every row of a reply, ordered by item."""

    labels: list[tuple[str, str]]
    texts: list[str]  # distinct
    label: Indices
    item: Indices
    image: Indices
    text: Indices


def require_known(names: Sequence[str]) -> None:
    for name in names:
        if name == "sensitivity":
            raise VqaProbeError("the probe 'sensitivity' has a call of its own, Sensitivity")
        if name not in PROBES:
            raise VqaProbeError(f"unknown probe {name[:80]!r}: choose from {', '.join(PROBES)}")


def expand(batch: Batch, names: Sequence[str]) -> Variants:
    parts = {"full": text_rows(batch, [""], batch.questions)}
    parts |= {name: PROBES[name](batch) for name in dict.fromkeys(names)}
    labels: list[tuple[str, str]] = []
    texts: dict[str, int] = {}
    columns = []
    for name, rows in parts.items():
        text = np.array([texts.setdefault(text, len(texts)) for text in rows.texts], np.int64)
        columns.append(np.stack([rows.variant + len(labels), rows.item, rows.image, text]))
        labels += [(name, variant) for variant in rows.variants]
    table = np.concatenate(columns, axis=1)
    return Variants(labels, list(texts), *table[:, np.argsort(table[1], kind="stable")])
