"""Times UpDn on every pair of some questions and some stored images, beside the careful loop."""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.baselines import Baselines, Variant
from benchmarks.processes import running_backends
from benchmarks.timing import Contender, add_race_options, best_batch_size, hardware, race
from benchmarks.workload import generated_store, sampled_questions, untrained
from vqaprobe import Client, ImageId, Item
from vqaprobe_core.datasets import Question

Run = Callable[[], list[int]]

_CAREFUL_PAIRS = 1000
_IMAGE_SETS = 3  # at the default sizes, more than twice the images whose projections a server keeps


def _crossed(client: Client, texts: Sequence[str], images: Sequence[int], answers: dict[str, int]) -> list[int]:
    first, *others = map(ImageId, images)
    results = client.probe_many("model", [Item(text, first, others) for text in texts], ["cross-image"])
    return [answers[variant.answer] for result in results for variant in result.variants]


def _in_turn(client: Client, texts: Sequence[str], count: int, answers: dict[str, int]) -> tuple[Run, Run]:
    """A question on images that the server has long forgotten, and then another on the same images."""
    first_images, images = itertools.cycle(range(0, _IMAGE_SETS * count, count)), range(0)

    def cold() -> list[int]:
        nonlocal images
        images = range(first := next(first_images), first + count)
        return _crossed(client, texts[:1], images, answers)

    return cold, lambda: _crossed(client, texts[1:2], images, answers)


def _careful(baselines: Baselines, texts: Sequence[str], images: Sequence[int]) -> tuple[list[Variant], Contender]:
    variants = list(itertools.islice(((image, text) for text in texts for image in images), _CAREFUL_PAIRS))
    size = best_batch_size(partial(baselines.careful, variants), (64, 128, 256, 512))
    return variants, Contender(f"careful, batches of {size}", len(variants), partial(baselines.careful, variants, size))


def _square(
    clients: dict[str, Client], baselines: Baselines, texts: Sequence[str], answers: dict[str, int], runs: int
) -> int:
    images = range(len(texts))
    print(f"\n{len(texts):,} questions on each of as many images")
    variants, careful = _careful(baselines, texts, images)
    products = [
        Contender(f"vqaprobe, {name}", len(texts) ** 2, partial(_crossed, client, texts, images, answers))
        for name, client in clients.items()
    ]
    for product in products:
        product.run()
    race([careful], products, runs, "Pairs")
    return baselines.count_wrong(variants, products, [careful])


def _single(
    clients: dict[str, Client],
    baselines: Baselines,
    texts: Sequence[str],
    count: int,
    answers: dict[str, int],
    runs: int,
) -> int:
    print(f"\none question on {count:,} images")
    products = [
        Contender(f"vqaprobe, {name}, {turn}", count, run)
        for name, client in clients.items()
        for turn, run in zip(("cold", "next question"), _in_turn(client, texts, count, answers), strict=True)
    ]
    for _, product in itertools.product(range(_IMAGE_SETS), products):
        product.run()
    race([_careful(baselines, texts[:1], range(count))[1]], products, runs, "Pairs")
    wrong, last = 0, (runs - 1) % _IMAGE_SETS * count
    for turn in range(2):
        variants, careful = _careful(baselines, texts[turn : turn + 1], range(last, last + count))
        careful.measure()
        wrong += baselines.count_wrong(variants, products[turn::2], [careful])
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add_race_options(parser, runs=5)
    parser.add_argument("--side", type=int, default=100, help="questions and images in the square grid")
    parser.add_argument("--images", type=int, default=1000, help="for a single question")
    arguments = parser.parse_args()
    texts = list(dict.fromkeys(each.text for each in sampled_questions(arguments.questions, 3 * arguments.side)))
    count = max(arguments.side, _IMAGE_SETS * arguments.images)
    questions = [Question(n, n % count, texts[n % len(texts)]) for n in range(max(count, len(texts)))]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = generated_store(folder / "store", questions)
        model = untrained("updn", folder / "model", questions, store, arguments.format, arguments.hidden)
        served = folder / "model", ["--images", store.path], arguments.device, arguments.triton
        clients, baselines = stack.enter_context(running_backends(*served)), Baselines(model, store, arguments.device)
        answers = {answer: index for index, answer in enumerate(model.answers)}
        wrong = _square(clients, baselines, texts[: arguments.side], answers, arguments.runs)
        wrong += _single(clients, baselines, texts, arguments.images, answers, arguments.runs)
    print(hardware(arguments.device))
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
