"""Times UpDn on every pair of some questions and some stored images, beside the careful loop."""

import argparse
import itertools
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.baselines import Baselines, Variant
from benchmarks.processes import running_backends
from benchmarks.timing import Contender, add_race_options, best_batch_size, hardware, race
from benchmarks.workload import generated_store, sampled_questions, twins, untrained
from vqaprobe import Client, ImageId, Item
from vqaprobe_core.datasets import Question
from vqaprobe_core.store import ImageStore

_CAREFUL_PAIRS = 1000
_WARM_UPS = 2  # which fill the server's room for projections, as in a server that has run for a while


class _Asker:
    def __init__(self, client: Client, stores: Sequence[ImageStore], answers: Sequence[str]) -> None:
        self._client, self._unseen, self._store = client, iter(stores), ""
        self._indices = {answer: index for index, answer in enumerate(answers)}

    def cold(self, texts: Sequence[str], images: int) -> list[int]:
        self._store = next(self._unseen).id
        return self.again(texts, images)

    def again(self, texts: Sequence[str], images: int) -> list[int]:
        """Over the images of the last call."""
        first, *others = (ImageId(image, self._store) for image in range(images))
        results = self._client.probe_many("model", [Item(text, first, others) for text in texts], ["cross-image"])
        return [self._indices[variant.answer] for result in results for variant in result.variants]


def _careful(baselines: Baselines, texts: Sequence[str], images: int) -> tuple[list[Variant], Contender]:
    variants = list(itertools.islice(((image, text) for text in texts for image in range(images)), _CAREFUL_PAIRS))
    size = best_batch_size(partial(baselines.careful, variants), (64, 128, 256, 512))
    return variants, Contender(f"careful, batches of {size}", len(variants), partial(baselines.careful, variants, size))


def _raced(careful: Contender, products: Sequence[Contender], runs: int) -> None:
    for _, product in itertools.product(range(_WARM_UPS), products):
        product.run()
    race([careful], products, runs, "Pairs")


def _square(askers: dict[str, _Asker], baselines: Baselines, texts: Sequence[str], runs: int) -> int:
    side = len(texts)
    print(f"\n{side:,} questions on each of as many images")
    variants, careful = _careful(baselines, texts, side)
    products = [
        Contender(f"vqaprobe, {name}", side**2, partial(each.cold, texts, side)) for name, each in askers.items()
    ]
    _raced(careful, products, runs)
    return baselines.count_wrong(variants, products, [careful])


def _single(askers: dict[str, _Asker], baselines: Baselines, texts: Sequence[str], images: int, runs: int) -> int:
    print(f"\none question on {images:,} images")
    products = []
    for name, asker in askers.items():
        products.append(Contender(f"vqaprobe, {name}, cold", images, partial(asker.cold, texts[:1], images)))
        products.append(Contender(f"vqaprobe, {name}, next question", images, partial(asker.again, texts[1:2], images)))
    (first, careful), (second, reference) = (_careful(baselines, [text], images) for text in texts[:2])
    _raced(careful, products, runs)
    reference.measure()
    wrong = baselines.count_wrong(first, products[::2], [careful])
    return wrong + baselines.count_wrong(second, products[1::2], [reference])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add_race_options(parser, runs=5)
    parser.add_argument("--side", type=int, default=100, help="questions and images in the square grid")
    parser.add_argument("--images", type=int, default=1000, help="for a single question")
    arguments = parser.parse_args()
    texts = list(dict.fromkeys(each.text for each in sampled_questions(arguments.questions, 3 * arguments.side)))
    count = max(arguments.side, arguments.images)
    questions = [Question(n, n % count, texts[n % len(texts)]) for n in range(max(count, len(texts)))]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = generated_store(folder / "store", questions)
        model = untrained("updn", folder / "model", questions, store, arguments.format, arguments.hidden)
        unseen = twins(store, 2 * (_WARM_UPS + arguments.runs))
        served = folder / "model", [f"--images={each.path}" for each in unseen], arguments.device, arguments.triton
        clients, baselines = stack.enter_context(running_backends(*served)), Baselines(model, store, arguments.device)
        askers = {name: _Asker(client, unseen, model.answers) for name, client in clients.items()}
        wrong = _square(askers, baselines, texts[: arguments.side], arguments.runs)
        wrong += _single(askers, baselines, texts, arguments.images, arguments.runs)
    print(hardware(arguments.device))
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
