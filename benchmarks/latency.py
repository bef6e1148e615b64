"""Times start-up, and a single question on an idle server through each interface, beside the bare graph."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from benchmarks.battery import WORKLOADS
from benchmarks.processes import VQAPROBE, running_services
from benchmarks.timing import add_race_options, hardware
from benchmarks.workload import generated_store, sampled_questions, untrained
from vqaprobe import Client, ImageId
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.datasets import Question
from vqaprobe_core.graphs import ANSWERS, SCORES
from vqaprobe_core.tiles import Tile, answer_inputs
from vqaprobe_proto import probe_pb2 as wire
from vqaprobe_proto.probe_pb2_grpc import VqaProbeStub
from vqaprobe_server.backends.embedded import read_graph

Ways = Mapping[str, Callable[[Question], object]]


def _milliseconds(ways: Ways, questions: Sequence[Question]) -> dict[str, list[float]]:
    """Question by question, so that a slow spell hits every way alike. The first question only warms up."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for question in questions:
        for name, ask in ways.items():
            start = time.perf_counter()
            ask(question)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: each[1:] for name, each in times.items()}


def _command(*words: object) -> None:
    subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)


def _by_client(client: Client, question: Question) -> None:
    client.probe("model", question.text, ImageId(question.image_id))


def _by_stub(stub: VqaProbeStub, question: Question) -> None:
    images, items = [wire.Image(id=str(question.image_id))], [wire.ProbeItem(question=question.text)]
    stub.Probe(wire.ProbeRequest(model="model", images=images, items=items))


def _by_command(model: object, options: Sequence[object], question: Question) -> None:
    _command(*VQAPROBE, "ask", model, question.text, question.image_id, "--probes=", *options)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add_race_options(parser, runs=5)
    parser.add_argument("--architecture", choices=WORKLOADS, default="updn")
    parser.add_argument("--sample", type=int, default=200, help="questions; each command gets --runs of them")
    arguments = parser.parse_args()
    questions = sampled_questions(arguments.questions, arguments.sample)
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model"
        store = generated_store(path.with_name("store"), questions, WORKLOADS[arguments.architecture].regions)
        model = untrained(arguments.architecture, path, questions, store, arguments.format, arguments.hidden)
        graph, first = read_graph(Bundle(path), "answer", arguments.device), np.zeros(1, np.int64)
        inputs = {}
        for question in questions:
            features = store.regions(store.index.position(str(question.image_id))).features
            tile = Tile([features], [model.tokenizer.encode(question.text)], first, first)
            inputs[question.id] = answer_inputs(tile, 1, screen=arguments.device == "cpu")
        calls: dict[str, Callable[[Question], object]] = {
            "the bare graph": lambda q: graph.run(inputs[q.id], [ANSWERS, SCORES])
        }
        commands: dict[str, Callable[[Question], object]] = {
            "`python -c pass`": lambda _: _command(sys.executable, "-c", "pass"),
            "`vqaprobe --help`": lambda _: _command(*VQAPROBE, "--help"),
            "`from vqaprobe import Client`": lambda _: _command(sys.executable, "-c", "from vqaprobe import Client"),
            "`ask`, which starts the service": partial(_by_command, path, ["--images", store.path]),
        }
        served = path, ["--images", store.path], arguments.device, arguments.triton
        for name, service in stack.enter_context(running_services(*served)).items():
            stub = VqaProbeStub(stack.enter_context(grpc.insecure_channel(service.address)))
            calls[f"raw gRPC, {name}"] = partial(_by_stub, stub)
            calls[f"`Client`, {name}"] = partial(_by_client, stack.enter_context(Client(service.address)))
            commands[f"`ask --server`, {name}"] = partial(_by_command, "model", ["--server", service.address])
        times, slow = _milliseconds(calls, questions), _milliseconds(commands, questions[: arguments.runs + 1])
    print("| | Median, ms | 90th percentile | Above the bare graph |\n|---|---:|---:|---:|")
    for name, each in (times | slow).items():
        above = f"{np.median(np.subtract(each, times['the bare graph'])):+.1f}" if name in list(times)[1:] else ""
        print(f"| {name} | {statistics.median(each):,.1f} | {np.percentile(each, 90):,.1f} | {above} |")
    print(f"\n{hardware(arguments.device)}, {model.sizes}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
