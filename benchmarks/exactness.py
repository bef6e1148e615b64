"""Asks a trained model a whole data set's battery, and compares every answer and score with eager float32's."""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.baselines import TIE
from benchmarks.interfaces import PROBES
from benchmarks.processes import own_megabytes, running_service
from vqaprobe import Client, ImageId, Item
from vqaprobe.results import ProbeTable
from vqaprobe_core.datasets import read_dataset
from vqaprobe_core.store import ImageStore
from vqaprobe_core.tiles import Tile
from vqaprobe_core.tokenizer import Tokens
from vqaprobe_models.trained import TrainedModel

_SCORE_TOLERANCE = 1e-4


@torch.no_grad()
def _compared(model: TrainedModel, store: ImageStore, table: ProbeTable) -> tuple[int, int, int, float]:
    """Distinct pairs, those of them that differ, those of these that are ties, and the largest error in a score."""
    texts: dict[Tokens, int] = {}
    text = np.array([texts.setdefault(model.tokenizer.encode(each), len(texts)) for each in table.texts])[table.text]
    (pair_image, pair_text), rows = np.unique([table.image, text], axis=1, return_index=True)
    ids = [image.id for image in table.images if isinstance(image, ImageId)]
    images = [store.regions(store.index.position(str(each))).features for each in ids]
    logits = model.module.tile_logits(Tile(images, list(texts), pair_image, pair_text))
    ours = torch.tensor(list(map(model.answers.index, table.answers)))[table.answer[rows]]
    behind = logits.amax(dim=1, keepdim=True) - logits.gather(1, ours)
    differing = ours != logits.argmax(dim=1, keepdim=True)
    ties = differing & (behind <= TIE * logits.abs().amax(dim=1, keepdim=True))
    errors = model.module.probabilities(logits).gather(1, ours).numpy() - table.score[rows]
    return len(rows), int(differing.sum()), int(ties.sum()), float(np.abs(errors).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="from `vqaprobe train`")
    parser.add_argument("--questions", type=Path, required=True, help="questions that it was not trained on")
    parser.add_argument("--images", type=Path, required=True, help="a store; its images stand in for the questions'")
    parser.add_argument("--leave-out", type=Path, help="the training questions, whose images are then not used")
    arguments = parser.parse_args()
    model, store = TrainedModel.load(arguments.bundle), ImageStore(arguments.images)
    seen = {str(question.image_id) for question in read_dataset(arguments.leave_out)} if arguments.leave_out else set()
    seen_names = {store.index.names[store.index.position(each)] for each in seen if each in store.index}
    stand_ins = itertools.cycle([name for name in store.index.names if name not in seen_names])
    by_image = itertools.groupby(read_dataset(arguments.questions), lambda question: question.image_id)
    items = [
        Item(question.text, ImageId(name))
        for (_, questions), name in zip(by_image, stand_ins, strict=False)
        for question in questions
        if question.text
    ]
    with running_service(arguments.bundle, "--images", store.path) as service, Client(service.address) as client:
        start = time.perf_counter()
        tables = list(client.probe_tables(arguments.bundle.resolve().name, items, PROBES))
        seconds, megabytes = time.perf_counter() - start, own_megabytes(service.process.pid)
    print(f"{len(items):,} questions in {seconds:.0f} s, after which the server had {megabytes:.0f} MB", flush=True)
    pairs, differing, ties, errors = zip(*(_compared(model, store, table) for table in tables), strict=True)
    print(f"{sum(len(table.item) for table in tables):,} variants, in {sum(pairs):,} pairs")
    print(f"{sum(differing)} answers differ, {sum(ties)} of them ties; scores differ by {max(errors):.1e} at most")
    return int(sum(differing) > sum(ties) or max(errors) > _SCORE_TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
