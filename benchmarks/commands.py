"""Times each command from start to finish, on small models, so that everything around the model shows."""

import argparse
import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.battery import WORKLOADS
from benchmarks.interfaces import PROBES, Battery
from benchmarks.processes import measured, running_services
from benchmarks.workload import repeated_questions, tiny_store
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.datasets import Question, read_dataset
from vqaprobe_core.folders import write_json
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_core.store import ImageStore
from vqaprobe_core.tagging import load_tagger

_PHOTOGRAPHS, _TRAINING_QUESTIONS = 256, 20_000
_SMALL = ["--hidden=16", "--max-answers=300", "--batch-size=384", "--epochs=2", "--learning-rate=0.01"]


def _row(title: str, count: int, *words: object) -> None:
    cost = measured(*words)
    print(
        f"| {title} | {count:,} | {cost.seconds:.1f} | {count / cost.seconds:,.0f} | {cost.gigabytes:.2f} |", flush=True
    )


def _call_row(title: str, count: int, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    print(f"| {title} | {count:,} | {seconds:.1f} | {count / seconds:,.0f} | |", flush=True)


def _battery_rows(
    bundle: Path, store: ImageStore, questions: Sequence[Question], data: Sequence[object], triton: bool
) -> None:
    answers = {answer: index for index, answer in enumerate(Bundle(bundle).read_answers())}
    with running_services(bundle, ["--images", store.path], "auto", triton) as services:
        for backend, service in services.items():
            battery = Battery(service.address, questions, itertools.repeat(store.id), answers, bundle.name)
            title, out = f"the battery of {bundle.name}, {backend}", bundle.with_name(f"{bundle.name}-{backend}")
            options = ["--server", service.address, f"--probes={','.join(PROBES)}", "-o", out]
            _row(f"{title}, `audit --server`", len(questions), "audit", bundle.name, *data, *options)
            _call_row(f"{title}, `probe_many`", len(questions), battery.results)
            _call_row(f"{title}, raw `ProbeStream`", len(questions), battery.stream)


def _on_questions(
    source: Path, count: int, photos: PhotoFolder, architectures: list[str], triton: bool, folder: Path
) -> None:
    questions = repeated_questions(source, count)
    rows = [{"image": q.image_id, "question": q.text, "answers": q.references} for q in questions]
    write_json(folder / "all.json", rows)
    write_json(folder / "some.json", rows[:_TRAINING_QUESTIONS])
    tagger = load_tagger("lexicon")
    _call_row("`read_dataset`", count, lambda: read_dataset(folder / "all.json"))
    _call_row("tagging", count, lambda: tagger.tag([question.text for question in questions]))
    store = tiny_store(folder / "store", questions, photos)
    everything, some = (["--questions", folder / f"{name}.json", "--images", store.path] for name in ("all", "some"))
    _row("`split`", count, "split", *everything[:2], "-o", folder / "split")
    for name in architectures:
        options = [*_SMALL, *["--sketch=64"] * (name == "mcb"), "-o", folder / name]
        _row(f"`train {name}`", min(count, _TRAINING_QUESTIONS), "train", name, *some, *options)
        _row(f"`audit` of {name}", count, "audit", folder / name, *everything, "-o", folder / "audits" / name)
        _battery_rows(folder / name, store, questions, everything, triton)
    audits = [folder / "audits" / name for name in architectures]
    _row("`score`", count, "score", audits[0] / "results.json", "--annotations", everything[1])
    if audits[1:]:
        _row(f"`compare` of {len(audits)}", count, "compare", *audits, "-o", folder / "compared")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--questions", type=Path, required=True, help="a table with questions and answers")
    parser.add_argument("--photos", type=Path, required=True, help="any photographs")
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 121_512], help="questions, cut or repeated")
    parser.add_argument("--architectures", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--triton", action="store_true", help="also time the tests' Triton, which is CPU only")
    arguments = parser.parse_args()
    photos = PhotoFolder(arguments.photos)
    print("| | Items | Seconds | Items/s | Peak GB |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        (some := Path(name) / "photos").mkdir()
        files = list(map(photos.file, range(min(_PHOTOGRAPHS, len(photos.index.names)))))
        for number, file in enumerate(files):
            shutil.copy(file, some / f"{number}{file.suffix}")
        _row("`features`", len(files), "features", some, "-o", Path(name) / "store")
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as name:
            _on_questions(arguments.questions, count, photos, arguments.architectures, arguments.triton, Path(name))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
