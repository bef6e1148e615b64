"""Runs every benchmark of docs/benchmarks.md, one after another."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.battery import WORKLOADS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--questions", type=Path, required=True, help="a table with questions and answers")
    parser.add_argument("--photos", type=Path, required=True, help="a folder of photographs")
    parser.add_argument("--photo-questions", type=Path, help="questions about those photographs, which add BLIP")
    parser.add_argument("--triton", action="store_true", help="also time the tests' Triton, which is CPU only")
    arguments = parser.parse_args()
    asked, photos = ["--questions", arguments.questions], ["--photos", arguments.photos]
    triton = ["--triton"] * arguments.triton
    runs = [["battery", *asked, *triton, "--interfaces", "--architecture", each] for each in WORKLOADS]
    runs += [["latency", *asked, *triton, "--architecture", each] for each in WORKLOADS]
    runs += [["grids", *asked, *triton], ["front", *asked], ["sensitivity", *asked], ["self_critical_step", *asked]]
    runs += [["neighbours"], ["large_audit", *asked, *photos], ["commands", *asked, *photos, *triton]]
    if arguments.photo_questions:
        runs.append(["blip", "--questions", arguments.photo_questions, *photos, *triton])
    failed = []
    for name, *options in runs:
        print("\n##", name, *options, "\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options]).returncode:
            failed.append(name)
    if failed:
        print("failed:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
