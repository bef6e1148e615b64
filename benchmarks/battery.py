"""Times the partial and pos-drop battery on UpDn: vqaprobe end to end, beside the PyTorch baselines."""

import argparse
import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from benchmarks.baselines import Baselines, Variant
from benchmarks.workload import generated_store, sample_by_image, server_process, untrained_updn
from vqaprobe import Client, ImageId, Item
from vqaprobe_core.bundle import REPOSITORY
from vqaprobe_core.datasets import read_dataset
from vqaprobe_models.trained import TrainedModel

PROBES = ["partial", "pos-drop"]
_CAREFUL_BATCH_SIZES = {"cpu": (64, 128, 256, 512, 1024, 2048), "cuda": (256, 1024, 4096, 16384)}
_TIE = 1e-5  # of the largest logit


@dataclass
class Contender:
    name: str
    questions: int
    run: Callable[[], list[int]]
    rates: list[float] = field(default_factory=list)
    answers: list[int] = field(default_factory=list)

    def measure(self) -> float:
        start = time.perf_counter()
        self.answers = self.run()
        self.rates.append(self.questions / (time.perf_counter() - start))
        return self.rates[-1]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--questions", type=Path, required=True, help="a VQA questions file or table")
    parser.add_argument("--sample", type=int, default=6000, help="questions for vqaprobe")
    parser.add_argument("--careful-sample", type=int, default=900, help="of those, for the careful loop")
    parser.add_argument("--naive-sample", type=int, default=240, help="of those, for the naive loop")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each")
    parser.add_argument("--seed", type=int, default=0, help="picks the sample")
    parser.add_argument("--format", choices=("onnx", "torchscript"), default="onnx", help="of the answer graph")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--hidden", type=int, help="another size than the paper's")
    parser.add_argument("--tile-pairs", type=int, help="passed to the server")
    parser.add_argument("--triton", action="store_true", help="also time the tests' Triton, which is CPU only")
    return parser.parse_args()


def _probed(client: Client, items: Sequence[Item], answer_index: dict[str, int]) -> list[int]:
    results = client.probe_many("updn", items, PROBES)
    return [answer_index[variant.answer] for result in results for variant in result.variants[1:]]


def _best_careful(baselines: Baselines, variants: Sequence[Variant], device: str) -> int:
    trials = {
        size: Contender("", 1, partial(baselines.careful, variants, size)) for size in _CAREFUL_BATCH_SIZES[device]
    }
    return max(trials, key=lambda size: max(trials[size].measure() for _ in range(2)))


def _differences(
    model: TrainedModel, baselines: Baselines, variants: Sequence[Variant], ours: Sequence[int], theirs: Sequence[int]
) -> tuple[int, int]:
    """How many answers differ, and how many of those are ties within rounding for the text alone."""
    differing = ties = 0
    for (image, text), our_answer, their_answer in zip(variants, ours, theirs, strict=False):
        if our_answer != their_answer:
            logits = baselines.logits([(image, model.tokenizer.encode(text))])[0]
            differing += 1
            ties += bool(logits.max() - logits[our_answer] <= _TIE * logits.abs().max())
    return differing, ties


def _spread(values: Sequence[float], unit: str = "") -> str:
    return f"{statistics.median(values):,.1f}{unit} ({min(values):,.1f} to {max(values):,.1f})"


def _print_table(contenders: Sequence[Contender]) -> None:
    print("\n| | Questions | Questions/s | Against naive | Against careful |\n|---|---:|---:|---:|---:|")
    for contender in contenders:
        ratios = [[a / b for a, b in zip(contender.rates, base.rates, strict=True)] for base in contenders[:2]]
        cells = [
            "" if contender in (base, contenders[0]) else _spread(r, "×")
            for base, r in zip(contenders, ratios, strict=False)
        ]
        print(f"| {contender.name} | {contender.questions:,} | {_spread(contender.rates)} | {' | '.join(cells)} |")


def main() -> int:
    arguments = _arguments()
    torch.backends.cudnn.allow_tf32 = False  # the reference is float32
    questions = sample_by_image(read_dataset(arguments.questions), arguments.sample, arguments.seed)
    items = [Item(question.text, ImageId(question.image_id)) for question in questions]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = generated_store(folder / "store", questions)
        model = untrained_updn(folder / "updn", questions, store, arguments.format, arguments.hidden)
        backends: dict[str, list[object]] = {"embedded": ["--device", arguments.device]}
        if arguments.triton:
            from tests.real_triton.server import running_triton

            backends["Triton"] = ["--triton", stack.enter_context(running_triton(folder / "updn" / REPOSITORY)).address]
        served = [folder / "updn", "--images", store.path]
        served += ["--tile-pairs", arguments.tile_pairs] if arguments.tile_pairs else []
        clients = {
            name: stack.enter_context(Client(stack.enter_context(server_process(*served, *options))[0]))
            for name, options in backends.items()
        }

        # This pass warms each server up, and yields the variants for the baselines.
        checked = questions[: max(arguments.careful_sample, arguments.naive_sample)]
        warm, *_ = [list(client.probe_many("updn", items[: len(checked)], PROBES)) for client in clients.values()]
        variants = [
            (store.index.position(str(question.image_id)), variant.text)
            for question, result in zip(checked, warm, strict=True)
            for variant in result.variants[1:]
        ]
        each = len(variants) // len(checked)
        for_naive, for_careful = (variants[: each * n] for n in (arguments.naive_sample, arguments.careful_sample))
        baselines = Baselines(model, store, arguments.device)
        baselines.naive(for_naive[:256])
        size = _best_careful(baselines, for_careful[: len(for_careful) // 2], arguments.device)
        answer_index = {answer: index for index, answer in enumerate(model.answers)}
        contenders = [
            Contender("naive", len(for_naive) // each, partial(baselines.naive, for_naive)),
            Contender(
                f"careful, batches of {size}", len(for_careful) // each, partial(baselines.careful, for_careful, size)
            ),
            *(
                Contender(f"vqaprobe, {name}", len(items), partial(_probed, client, items, answer_index))
                for name, client in clients.items()
            ),
        ]
        for run in range(arguments.runs):  # in turn, so that a slow spell of the machine hits them alike
            print(f"run {run + 1}:", ", ".join(f"{c.measure():,.1f}" for c in contenders), "questions/s", flush=True)

    _print_table(contenders)
    hardware = torch.cuda.get_device_name() if arguments.device == "cuda" else platform.machine()
    print(f"\n{hardware}, {os.cpu_count()} cores, torch {torch.__version__}, {arguments.format}, {model.sizes}")
    wrong = 0
    for product in contenders[2:]:
        for baseline in contenders[:2]:
            differing, ties = _differences(model, baselines, variants, product.answers, baseline.answers)
            wrong += differing - ties
            print(
                f"{product.name} against {baseline.name}: {differing} of {len(baseline.answers):,} answers differ, "
                f"{ties} of them ties; {len(set(baseline.answers))} distinct answers"
            )
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
