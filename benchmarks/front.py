"""Measures the service alone, in front of a backend that costs nothing: what it can feed to a GPU."""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from vqaprobe_core.arrays import Tensors
from vqaprobe_core.graphs import ANSWERS, SCORES
from vqaprobe_core.settings import TILE_PAIRS

_STORED_IMAGES = 2000


def _free_answers(backend: object, bundle: object, graph: str, inputs: Tensors, *_: object) -> Tensors:
    answers = inputs["pair_cell"][:, None] % 100
    return {ANSWERS: answers, SCORES: np.ones(answers.shape, np.float32)}


def serve() -> int:
    """`vqaprobe` without the graph calls."""
    from vqaprobe_cli.main import main

    with patch("vqaprobe_server.backends.embedded.EmbeddedBackend.run", _free_answers):
        return main(sys.argv[1:])


def main() -> int:
    # Imported here, since `serve` should not load torch.
    from benchmarks.interfaces import PROBES
    from benchmarks.processes import children_of, cpu_seconds, own_megabytes, running_service
    from benchmarks.workload import generated_store, sampled_questions, untrained
    from vqaprobe import Client, ImageId, Item
    from vqaprobe_core.datasets import Question

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--questions", type=Path, required=True, help="a VQA questions file or table")
    parser.add_argument("--counts", type=int, nargs="+", default=[121_512, 1_200_000], help="questions to ask")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2], help="a server for each of these")
    arguments = parser.parse_args()
    source, slots = sampled_questions(arguments.questions, max(arguments.counts)), dict[object, int]()
    questions = [Question(q.id, slots.setdefault(q.image_id, len(slots)) % _STORED_IMAGES, q.text) for q in source]

    def variants_of(client: Client, count: int) -> int:
        items = (Item(q.text, ImageId(q.image_id)) for q in itertools.islice(itertools.cycle(questions), count))
        return sum(int((table.label > 0).sum()) for table in client.probe_tables("model", items, PROBES))

    def clocks(pid: int) -> np.ndarray:
        server, workers = cpu_seconds(pid), sum(map(cpu_seconds, children_of(pid)))
        return np.array([time.perf_counter(), server + workers, server, time.process_time()])

    with tempfile.TemporaryDirectory() as name:
        store = generated_store(Path(name) / "store", questions)
        untrained("updn", Path(name) / "model", questions, store, None, hidden=8)
        program = [sys.executable, "-c", "from benchmarks.front import serve; raise SystemExit(serve())"]
        served = Path(name) / "model", "--images", store.path, "--tile-pairs", TILE_PAIRS["cuda"]
        print("Variants for each second: of the clock, and then of CPU time. Memory includes the workers.\n")
        print(f"| Workers | Questions | Clock | Server and workers | Server | Client | MB |\n|{'---:|' * 7}")
        for workers in arguments.workers:
            with (
                running_service(*served, "--workers", workers, program=program) as service,
                Client(service.address) as client,
            ):
                pid = service.process.pid
                variants_of(client, min(*arguments.counts, 20_000))
                for count in arguments.counts:
                    start = clocks(pid)
                    rates = variants_of(client, count) / np.maximum(clocks(pid) - start, 0.01)
                    cells = [workers, count, *rates, sum(map(own_megabytes, [pid, *children_of(pid)]))]
                    print("|", " | ".join(f"{cell:,.0f}" for cell in cells), "|", flush=True)
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
