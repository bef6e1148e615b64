"""export a bundle's weights afresh, for instance in the other graph format"""

import argparse
from pathlib import Path

from vqaprobe_cli.options import add_format, add_output
from vqaprobe_cli.printing import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", type=Path, help="a bundle folder")
    add_output(parser, "BUNDLE")
    add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    from vqaprobe_models.export.bundle_writer import export
    from vqaprobe_models.trained import TrainedModel

    export(TrainedModel.load(arguments.source), arguments.output, arguments.format, arguments.overwrite)
    show(f"wrote {arguments.output}: its graphs agree with the eager model")
    return 0
