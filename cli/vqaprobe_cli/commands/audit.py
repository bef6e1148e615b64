"""probe a model on a data set, and write a report"""

import argparse
from pathlib import Path
from typing import Any

from vqaprobe_cli import options
from vqaprobe_cli.printing import Problems, show
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.settings import PROBE_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_questions(parser)
    options.add_output(parser, "OUT")
    about = "any of " + ",".join(PROBE_NAMES) + " (default: all that the model and the data allow)"
    parser.add_argument("--probes", metavar="LIST", type=options.probe_names, help=about)
    options.add_scorer(parser)
    options.add_seed(parser)
    options.add_model(parser)


def run(arguments: argparse.Namespace) -> int:
    from vqaprobe.auditing import audit, open_images, read_dataset
    from vqaprobe_cli.connection import connected

    if not arguments.images and not arguments.server:
        raise VqaProbeError("--images is needed, unless a --server has them")
    questions = read_dataset(arguments.questions, arguments.annotations)
    images = open_images(arguments.images) if arguments.images else None
    with connected(arguments, images) as (client, model):
        report = audit(
            client,
            model,
            questions,
            arguments.output,
            images,
            probes=arguments.probes,
            scorer=arguments.scorer,
            seed=arguments.seed,
            overwrite=arguments.overwrite,
        )
    return summarise(report, arguments.output)


def summarise(report: dict[str, Any], folder: Path) -> int:
    from vqaprobe.report.findings import findings

    show(f"{report['model']['name']}: {report['questions']:,} questions about {report['images']:,} images")
    for finding in findings(report):
        show(f"  {finding.title:<18}{finding.percent:5.1f}% {finding.sentence}")
    for probe, reason in report["left_out"].items():
        show(f"  Left out: {probe}, because {reason}.")
    show(f"report: {folder / 'report.html'}")
    problems = Problems()
    for failure in report["failures"]:
        problems.add(f"question {failure['question_id']}: {failure['error']}")
    return problems.exit_status()
