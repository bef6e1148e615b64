"""From a request's questions to the pairs that the model must answer. It needs no state, so any process can do it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vqaprobe_core.arrays import Indices
from vqaprobe_core.tagging import Tagger
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_proto import probe_pb2 as wire
from vqaprobe_server import probes
from vqaprobe_server.limits import LIMITS
from vqaprobe_server.probes.rows import Batch, View

Encode = Callable[[str], Tokens]


@dataclass(frozen=True)
class Asked:
    """The items that have no error."""

    probes: Sequence[str]
    items: Sequence[int]  # their places in the request
    questions: Sequence[str]
    images: Indices
    other_images: Sequence[Sequence[int]]
    relevant_regions: Sequence[Sequence[int]]
    region_counts: Sequence[int]


@dataclass(frozen=True)
class Expansion:
    """Rows that the model cannot tell apart share a pair."""

    views: list[tuple[int, View]]  # each with its image in the request; an image's views stay side by side
    texts: Sequence[Tokens | None]
    pair_view: Indices  # sorted
    pair_text: Indices
    row_pair: Indices
    full_pairs: Indices  # each item's unaltered question
    unanswered: bytes  # the reply, but for what the model says


def expand(asked: Asked, tagger: Tagger, encode: Encode) -> Expansion:
    batch = Batch(
        asked.questions, asked.images, asked.other_images, asked.relevant_regions, asked.region_counts, tagger
    )
    rows = probes.expand(batch, asked.probes)
    LIMITS.require("variants", len(rows.item))
    distinct: dict[Tokens | None, int] = {}
    encoded = (None if text is None else encode(text) for text in rows.texts)
    tokens = np.array([distinct.setdefault(each, len(distinct)) for each in encoded], np.int64)
    seen, row_view = np.unique(rows.image * len(rows.views) + rows.view, return_inverse=True)
    views = [(each // len(rows.views), rows.views[each % len(rows.views)]) for each in seen.tolist()]
    pairs, row_pair = np.unique(row_view * len(distinct) + tokens[rows.text], return_inverse=True)
    reply = wire.ProbeResponse(
        item=np.array(asked.items, np.int64)[rows.item].tolist(),
        image=rows.image.tolist(),
        label=rows.label.tolist(),
        text=rows.text.tolist(),
        labels=[wire.Label(probe=probe, variant=variant) for probe, variant in rows.labels],
        texts=[text or "" for text in rows.texts],
    )
    pair_view, pair_text = np.divmod(pairs, len(distinct))
    full_pairs = row_pair[rows.label == 0]
    return Expansion(views, list(distinct), pair_view, pair_text, row_pair, full_pairs, reply.SerializeToString())
