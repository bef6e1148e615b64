"""Times the partial and pos-drop battery: vqaprobe end to end, beside the PyTorch baselines."""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.arithmetic import product_rates, tiled_operations
from benchmarks.baselines import Baselines
from benchmarks.interfaces import PROBES, Battery
from benchmarks.processes import running_services
from benchmarks.timing import Contender, add_race_options, best_batch_size, hardware, race
from benchmarks.workload import generated_store, sampled_questions, twins, untrained
from vqaprobe import Client, ImageId, Item

_CUDA_BATCH_FACTOR = 8


class Workload(NamedTuple):
    regions: int  # as in the architecture's paper
    sample: int
    careful_sample: int
    naive_sample: int  # the naive loop is defined for UpDn alone
    careful_batch_sizes: tuple[int, ...]


WORKLOADS = {
    "updn": Workload(36, 6000, 900, 240, (64, 128, 256, 512, 1024, 2048)),
    "cnn-lstm": Workload(1, 9000, 2400, 0, (128, 256, 512, 1024, 2048)),
    "coattention": Workload(196, 600, 90, 0, (16, 32, 64, 128)),
    "mcb": Workload(196, 24, 12, 0, (2, 8, 16, 32)),
}


def _arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add_race_options(parser, runs=5)
    parser.add_argument("--architecture", choices=WORKLOADS, default="updn")
    parser.add_argument("--sample", type=int, help="questions for vqaprobe; the default suits 2 cores")
    parser.add_argument("--careful-sample", type=int, help="of those, for the careful loop")
    parser.add_argument("--naive-sample", type=int, help="of those, for the naive loop")
    parser.add_argument("--seed", type=int, default=0, help="picks the sample")
    parser.add_argument("--tile-pairs", type=int, help="passed to the server")
    parser.add_argument("--interfaces", action="store_true", help="also time probe_tables and raw gRPC")
    arguments = parser.parse_args(words)
    defaults = WORKLOADS[arguments.architecture]._asdict()
    vars(arguments).update({name: value for name, value in defaults.items() if getattr(arguments, name, None) is None})
    return arguments


def main(words: Sequence[str] | None = None) -> int:
    arguments = _arguments(words)
    questions = sampled_questions(arguments.questions, arguments.sample, arguments.seed)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = generated_store(folder / "store", questions, arguments.regions)
        model = untrained(
            arguments.architecture, folder / "model", questions, store, arguments.format, arguments.hidden
        )
        unseen = twins(store, arguments.runs * (3 if arguments.interfaces else 1))  # so that every run is cold
        options = [f"--images={each.path}" for each in (store, *unseen)]
        options += [f"--tile-pairs={arguments.tile_pairs}"] * bool(arguments.tile_pairs)
        services = stack.enter_context(running_services(folder / "model", options, arguments.device, arguments.triton))

        # This pass warms each server up, and yields the variants for the baselines.
        checked = questions[: max(arguments.careful_sample, arguments.naive_sample)]
        items = [Item(question.text, ImageId(question.image_id, store.id)) for question in checked]
        for service in services.values():
            with Client(service.address) as client:
                warm = list(client.probe_many("model", items, PROBES))
        variants = [
            (store.index.position(str(question.image_id)), variant.text)
            for question, result in zip(checked, warm, strict=True)
            for variant in result.variants[1:]
        ]
        each = len(variants) // len(checked)
        for_naive, for_careful = (variants[: each * n] for n in (arguments.naive_sample, arguments.careful_sample))
        baselines = Baselines(model, store, arguments.device)
        sizes = [
            size * (_CUDA_BATCH_FACTOR if arguments.device == "cuda" else 1) for size in arguments.careful_batch_sizes
        ]
        size = best_batch_size(partial(baselines.careful, for_careful[: len(for_careful) // 3]), sizes)
        loops = [
            Contender(
                f"careful, batches of {size}", len(for_careful) // each, partial(baselines.careful, for_careful, size)
            )
        ]
        if for_naive:
            baselines.naive(for_naive[:256])
            loops.insert(0, Contender("naive", len(for_naive) // each, partial(baselines.naive, for_naive)))
        if for_naive and arguments.triton:
            from benchmarks.plain_triton import plain_triton

            plain = partial(stack.enter_context(plain_triton(model, store, folder / "plain")).run, for_careful)
            size = best_batch_size(partial(plain.func, for_careful[: len(for_careful) // 3]), (32, 64, 128, 256))
            loops.append(Contender(f"plain Triton, batches of {size}", len(for_careful) // each, partial(plain, size)))
        answer_index = {answer: index for index, answer in enumerate(model.answers)}
        products = []
        for name, service in services.items():
            ways = Battery(service.address, questions, iter([twin.id for twin in unseen]), answer_index).by_interface()
            for way, run in list(ways.items())[: None if arguments.interfaces else 1]:
                products.append(Contender(f"vqaprobe, {name}{way}", len(questions), run))
        race(loops, products, arguments.runs)
        pairs_computed, tiles = (
            services["embedded"].metric(f"vqaprobe_tile_pairs_{part}") for part in ("sum", "count")
        )

    print(f"\n{hardware(arguments.device)}, {arguments.format or model.module.graph_format}, {model.sizes}")
    pairs = arguments.tile_pairs or round(pairs_computed / tiles)
    operations = tiled_operations(model, store, variants, pairs) / len(checked)
    print(f"in tiles, a question is {operations / 2e6:,.0f} million multiply-adds, counting screened ones in full")
    for product in products:
        rate = statistics.median(product.rates)
        share = operations * rate / product_rates(arguments.device)[1]
        print(f"{product.name}: {rate * each:,.0f} variants/s, which is {share:.0%} of the best float32 rate")
    return 1 if baselines.count_wrong(variants, products, loops) else 0


if __name__ == "__main__":
    raise SystemExit(main())
