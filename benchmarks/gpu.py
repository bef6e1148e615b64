"""Checks every architecture on a GPU against the eager model on the CPU, and then times UpDn's battery there.

It needs few packages, which docs/benchmarks.md lists: the graphs are TorchScript and the features generated.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import battery
from benchmarks.workload import generated_store, sampled_questions, untrained
from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.graphs import ANSWERS, JOINT, SCORES, SENSITIVITIES
from vqaprobe_models.export.parity import check_answer_graph, check_sensitivity_graph
from vqaprobe_server.backends.embedded import Graph, read_graph
from vqaprobe_server.backends.feeding import Feeder

_PARITY_HIDDEN, _PARITY_SKETCH = 256, 512  # the reference runs on the CPU, a pair at a time


def _fed(graph: Graph, feeder: Feeder, last_output: str, inputs: Tensors) -> Tensors:
    features: Any = feeder.stack(list(inputs["features"]))
    return graph.run(inputs | {"features": features}, [ANSWERS, SCORES, last_output])


def _differing(questions_path: Path, architectures: list[str], hidden: int, device: str) -> list[str]:
    """By export's own gate, with the features taking the server's way to the device."""
    questions, feeder, failed = sampled_questions(questions_path, 30), Feeder(device, 1 << 30), []
    with tempfile.TemporaryDirectory() as folder:
        store = generated_store(Path(folder) / "store", questions)
        for name in architectures:
            path, sketch = Path(folder) / name, _PARITY_SKETCH if name == "mcb" else None
            module = untrained(name, path, questions, store, "torchscript", hidden, sketch).module.cpu()
            for graph, check, last_output in (
                ("answer", check_answer_graph, JOINT),
                ("sensitivity", check_sensitivity_graph, SENSITIVITIES),
            ):
                try:
                    check(module, partial(_fed, read_graph(Bundle(path), graph, device), feeder, last_output))
                    print(f"parity: the {graph} graph of {name} agrees on {device}", flush=True)
                except (VqaProbeError, RuntimeError) as error:
                    print(f"parity: the {graph} graph of {name} FAILS on {device}: {error}")
                    failed.append(name)
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Further options go to benchmarks.battery.")
    parser.add_argument("--questions", type=Path, required=True, help="a VQA questions file, as JSON")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda", help="cpu is for trying the command")
    parser.add_argument("--architectures", nargs="+", choices=battery.WORKLOADS, default=list(battery.WORKLOADS))
    parser.add_argument("--hidden", type=int, help="for both parts, in place of their own sizes")
    arguments, further = parser.parse_known_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    failed = _differing(
        arguments.questions, arguments.architectures, arguments.hidden or _PARITY_HIDDEN, arguments.device
    )
    print(f"\nthe battery, with {os.cpu_count()} cores", flush=True)
    options = [f"--questions={arguments.questions}", f"--device={arguments.device}", "--format=torchscript"]
    options += [f"--hidden={arguments.hidden}"] * bool(arguments.hidden)
    sizes = ["--sample=60000", "--careful-sample=15000", "--naive-sample=6000", "--runs=3", "--interfaces"]
    return battery.main([*options, *sizes, *further]) or bool(failed)


if __name__ == "__main__":
    raise SystemExit(main())
