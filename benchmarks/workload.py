"""A paper-size model and generated features for real questions."""

import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vqaprobe_core.datasets import Question, read_dataset
from vqaprobe_core.datasets.sampling import sample_by_image
from vqaprobe_core.folders import drafting, read_json, write_json
from vqaprobe_core.graphs import GraphFormat
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_core.settings import TrainingSettings
from vqaprobe_core.store import STORE, Extractor, ImageStore, StoredImage, StoreWriter
from vqaprobe_models.architectures import architecture_named
from vqaprobe_models.trained import TrainedModel
from vqaprobe_models.training.train import train

REGIONS, FEATURE_SIZE = 36, 2048
_TINY_FEATURES, _PHOTOGRAPHS = 8, 500


def sampled_questions(path: Path, count: int, seed: int = 0) -> list[Question]:
    return sample_by_image([question for question in read_dataset(path) if question.text], count, seed)


def repeated_questions(path: Path, count: int | None) -> list[Question]:
    """The file's questions, cut to `count` or repeated on further images."""
    source = read_dataset(path)
    repeated = zip(range(count or len(source)), itertools.cycle(source))
    return [Question(n, f"{q.image_id}-{n // len(source)}", q.text, q.references) for n, q in repeated]


def generated_store(path: Path, questions: Sequence[Question], regions: int = REGIONS) -> ImageStore:
    generator = np.random.default_rng(0)
    names = dict.fromkeys(str(question.image_id) for question in questions)
    boxes = np.zeros((regions, 4), np.float32)

    def image(name: str) -> StoredImage:
        shape = (regions, FEATURE_SIZE)
        # A part common to the regions survives attention's averaging, so that answers vary with the image.
        values = generator.standard_normal(shape, np.float32) + generator.standard_normal(FEATURE_SIZE, np.float32)
        return StoredImage(name, np.maximum(values, 0), boxes)

    with drafting(path, STORE) as draft:
        writer = StoreWriter(draft, Extractor("generated", "generated", FEATURE_SIZE))
        writer.append(map(image, names))
        writer.finish()
    return ImageStore(path)


def twins(store: ImageStore, count: int) -> list[ImageStore]:
    """The same files as further stores, whose images a server takes for new ones."""
    made, header = [], read_json(store.path / STORE.header, dict[str, object])
    for number in range(count):
        path = store.path.with_name(f"{store.path.name}-{number}")
        shutil.copytree(store.path, path, ignore=shutil.ignore_patterns(STORE.header), copy_function=os.link)
        write_json(path / STORE.header, header | {"id": path.name})
        made.append(ImageStore(path))
    return made


def tiny_store(path: Path, questions: Sequence[Question], photos: PhotoFolder) -> ImageStore:
    """Two small regions an image, with real thumbnails."""
    from vqaprobe_core.photos import THUMBNAIL_SIZE, open_photo, thumbnail  # benchmarks.gpu has no Pillow

    files = map(photos.file, range(min(_PHOTOGRAPHS, len(photos.index.names))))
    thumbnails = itertools.cycle(thumbnail(open_photo(file, file.name, THUMBNAIL_SIZE)) for file in files)
    random, boxes = np.random.default_rng(0), np.array([[0, 0, 0.5, 1], [0.5, 0, 1, 1]], np.float32)
    with drafting(path, STORE) as draft:
        writer = StoreWriter(draft, Extractor("generated", "generated", _TINY_FEATURES))
        writer.append(
            StoredImage(name, random.random((2, _TINY_FEATURES), np.float32), boxes, thumbnail=next(thumbnails))
            for name in dict.fromkeys(str(question.image_id) for question in questions)
        )
        writer.finish()
    return ImageStore(path)


def untrained(
    architecture: str,
    path: Path,
    questions: Sequence[Question],
    store: ImageStore,
    graph_format: GraphFormat | None,
    hidden: int | None,
    sketch: int | None = None,
) -> TrainedModel:
    answers = path.with_name("answers.json")
    write_json(answers, [f"answer {index}" for index in range(architecture_named(architecture).max_answers)])
    # Every word is known, or texts that differ in a rare word would pass for duplicates.
    settings = TrainingSettings(hidden=hidden, sketch=sketch, epochs=0, answers=answers, min_word_count=1, index=False)
    return train(architecture, questions, store, path, settings, lambda _: None, print, graph_format)
