"""train a model and export it as a bundle; the same command resumes an interrupted run"""

import argparse
from pathlib import Path

from vqaprobe_cli import options
from vqaprobe_cli.options import within
from vqaprobe_cli.printing import Problems, say, show
from vqaprobe_core.settings import TrainingSettings

_NUMBERS = {
    "epochs": (within(int, 0), "the most epochs; 0 gives an untrained model"),
    "batch_size": (within(int, 1), "questions per step"),
    "learning_rate": (within(float, 0, 10), "Adam's step size"),
    "patience": (within(int, 1), "stop after this many epochs without a better validation accuracy"),
    "validation_share": (within(float, 0, 0.9), "the share of the images held out for validation"),
    "min_word_count": (within(int, 1), "rarer words are read as unknown"),
    "max_answers": (within(int, 2), "how many of the most frequent answers the model can give"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("architecture", metavar="ARCH", help="updn")
    options.add_questions(parser)
    about = "an image store, or a folder of photographs to extract features from first"
    parser.add_argument("--images", metavar="STORE|DIR", type=Path, required=True, help=about)
    options.add_output(parser, "BUNDLE")
    parser.add_argument("--hidden", metavar="N", type=within(int, 1), help="hidden units (default: the paper's)")
    about = "the answer vocabulary, as a JSON list or one a line (default: from the annotations)"
    parser.add_argument("--answers", metavar="FILE", type=Path, help=about)
    parser.add_argument("--vectors", metavar="FILE", type=Path, help="GloVe vectors to start the words from")
    for name, (kind, about) in _NUMBERS.items():
        option, default = "--" + name.replace("_", "-"), getattr(TrainingSettings, name)
        parser.add_argument(option, metavar="N", type=kind, default=default, help=about + options.DEFAULT)
    options.add_seed(parser)
    options.add_format(parser)
    options.add_device(parser)


def run(arguments: argparse.Namespace) -> int:
    from vqaprobe_core.datasets import read_dataset
    from vqaprobe_core.store import open_images

    questions, images = (read_dataset(arguments.questions, arguments.annotations), open_images(arguments.images))
    from vqaprobe_models.training.train import train

    problems = Problems()
    model = train(
        arguments.architecture,
        questions,
        images,
        arguments.output,
        options.settings_from(arguments, TrainingSettings),
        say,
        problems.add,
        arguments.format,
        arguments.overwrite,
    )
    epoch, accuracy = model.training.get("best_epoch"), model.training.get("validation_accuracy")
    outcome = f"the weights of epoch {epoch}" if epoch else "untrained"
    show(
        f"wrote {arguments.output}: {outcome}" + ("" if accuracy is None else f", validation accuracy {accuracy:.2f}%")
    )
    return problems.exit_status()
