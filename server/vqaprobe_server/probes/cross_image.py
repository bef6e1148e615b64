"""Cross-image (Agrawal et al. 2016, section 3.3): one question over many images."""

from itertools import chain

import numpy as np

from vqaprobe_server.probes.rows import Batch, Rows


def expand(batch: Batch) -> Rows:
    item = np.repeat(np.arange(len(batch.questions)), np.fromiter(map(len, batch.other_images), np.int64))
    image = np.fromiter(chain.from_iterable(batch.other_images), np.int64)
    return Rows([""], np.zeros_like(item), item, image, [batch.questions[i] for i in item.tolist()])
