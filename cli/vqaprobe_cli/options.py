"""Options that several commands take."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from vqaprobe_cli.connection_options import add_connection
from vqaprobe_core.data_settings import USUAL_COLUMNS
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.settings import DEVICES, GPU_WORKERS, TILE_PAIRS, require_probe

Settings = TypeVar("Settings", bound=Any)

DEFAULT = " (default: %(default)s)"


def within(kind: Callable[[str], float], low: float, high: float = float("inf")) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            bounds = f"at least {low}" if high == float("inf") else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {bounds}, not {text}")
        return value

    number.__name__ = "whole number" if kind is int else "number"  # argparse shows it
    return number


def probe_names(text: str) -> list[str]:
    try:
        return [require_probe(name.strip()) for name in text.split(",") if name.strip()]
    except VqaProbeError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def settings_from(arguments: argparse.Namespace, kind: Callable[..., Settings]) -> Settings:
    defaults = kind()
    given = {field.name: getattr(arguments, field.name, None) for field in fields(defaults)}
    return kind(**{name: value for name, value in given.items() if value is not None})


def refuse(arguments: argparse.Namespace, names: Iterable[str], when: str) -> None:
    for name in names:
        if (value := getattr(arguments, name, None)) is not None and value is not False:
            raise VqaProbeError(f"--{name.replace('_', '-')} has no effect {when}")


def add_output(parser: argparse.ArgumentParser, what: str, default: str | None = None) -> None:
    about = "the folder to write" + (DEFAULT if default else "")
    parser.add_argument("-o", "--output", metavar=what, type=Path, required=not default, default=default, help=about)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier output, or an unfinished run with other settings"
    )


def add_questions(parser: argparse.ArgumentParser) -> None:
    about = "a table of image, question and optionally answer: CSV, TSV, JSON, JSON Lines or Parquet; or VQA's JSON"
    parser.add_argument("--questions", metavar="Q", type=Path, required=True, help=about)
    parser.add_argument("--annotations", metavar="A", type=Path, help="their reference answers, in VQA's JSON")
    add_columns(parser)


def add_columns(parser: argparse.ArgumentParser) -> None:
    def role_and_name(text: str) -> tuple[str, str]:
        role, _, name = text.partition("=")
        if role not in USUAL_COLUMNS or not name:
            raise argparse.ArgumentTypeError(f"should be ROLE=NAME, where ROLE is one of {', '.join(USUAL_COLUMNS)}")
        return role, name

    about = f"name the table's column for one of {', '.join(USUAL_COLUMNS)}; can be repeated"
    parser.add_argument("--column", metavar="ROLE=NAME", type=role_and_name, action="append", default=[], help=about)


def add_training_data(parser: argparse.ArgumentParser) -> None:
    add_questions(parser)
    about = "an image store, or photographs to extract features from first (default: those inside a Parquet table)"
    parser.add_argument("--images", metavar="STORE|DIR", type=Path, help=about)


def add_scorer(parser: argparse.ArgumentParser) -> None:
    about = "'official' normalises answers only where the references disagree, as the official script does"
    parser.add_argument("--scorer", choices=("normalised", "official"), default="normalised", help=about + DEFAULT)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, help="where to compute (default: CUDA when present)")


def add_format(parser: argparse.ArgumentParser) -> None:
    about = "the format of the answer graph (default: onnx, or torchscript for mcb)"
    parser.add_argument("--format", choices=("onnx", "torchscript"), help=about)


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", metavar="N", type=within(int, 0, 2**32), default=0, help="the random seed" + DEFAULT)


def add_service(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--triton", metavar="HOST:PORT", help="run the graphs on this Triton, by its gRPC address")
    parser.add_argument("--tagger", metavar="NAME", help="an installed spaCy pipeline (default: the built-in tagger)")
    about = "image-text pairs in one graph call, which each model scales (default: {} on a CPU; by a GPU's memory)"
    parser.add_argument("--tile-pairs", metavar="N", type=within(int, 1), help=about.format(TILE_PAIRS["cpu"]))
    about = f"processes that expand large requests (default: none on a CPU, up to {GPU_WORKERS} with a GPU)"
    parser.add_argument("--workers", metavar="N", type=within(int, 0, 64), help=about)
    add_device(parser)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a bundle folder, or with --server a served name")
    about = "a running `vqaprobe serve`; repeat it, or list with commas, for replicas (default: start one here)"
    parser.add_argument("--server", metavar="HOST:PORT", action="append", help=about)
    about = "an image store or a folder of photographs; with --server, the default is the server's own"
    parser.add_argument("--images", metavar="STORE|DIR", type=Path, help=about)
    add_service(parser)
    add_connection(parser)
