"""take the easy-VQA data set through features, training, export and an audit"""

import argparse
import shlex
from pathlib import Path

from vqaprobe_cli.options import add_output
from vqaprobe_cli.printing import say, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "DIR", default="vqaprobe-demo")


def run(arguments: argparse.Namespace) -> int:
    from vqaprobe_cli.main import parse
    from vqaprobe_models.easy_vqa_data import EASY_VQA, write_easy_vqa

    folder: Path = arguments.output
    data, store, model = folder / "data", folder / "store", folder / "updn"
    if arguments.overwrite or not EASY_VQA.holds(data):
        write_easy_vqa(data, arguments.overwrite)

    def split(name: str) -> list[object]:
        questions, annotations = data / f"{name}_questions.json", data / f"{name}_annotations.json"
        return ["--questions", questions, "--annotations", annotations, "--images", store]

    steps: list[list[object]] = [
        ["features", data / "images", "--image-size", 64, "-o", store],  # the pictures' own size
        ["train", "updn", *split("train"), "--hidden", 128, "--epochs", 8, "-o", model],
        ["audit", model, *split("test"), "-o", folder / "audit"],
    ]
    for step in steps:
        words = [*map(str, step), *(["--overwrite"] if arguments.overwrite else [])]
        say("")
        say(f"$ vqaprobe {shlex.join(words)}")
        command = parse(words)
        if command.output.exists() and not arguments.overwrite:
            say(f"{command.output} is there already; --overwrite would make it again")
        elif status := int(command.run(command)):
            return status
    example = ["vqaprobe", "ask", str(model), "What color is the shape?", str(data / "images" / "test_0.png")]
    show(f"next: {shlex.join(example)}")
    return 0
