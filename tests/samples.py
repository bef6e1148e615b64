"""Small data sets and models that the tests make for themselves."""

import json
import random

import numpy as np
import torch
from PIL import Image, ImageDraw

from vqaprobe_core.datasets import Question
from vqaprobe_core.folders import drafting
from vqaprobe_core.settings import TrainingSettings
from vqaprobe_core.store import STORE, Extractor, ImageStore, StoredImage, StoreWriter
from vqaprobe_models.architectures.base import pad_tokens
from vqaprobe_models.export.bundle_writer import export
from vqaprobe_models.training.train import train

COLOURS = ("red", "green", "blue", "yellow")
SENTENCES = (
    "What is the tall heron eating?",
    "What is the tall heron standing on?",
    "What's in her basket?",
    "How many ferries are moored near the old quay?",
    "Is it snowing heavily?",
    "Is the kettle red, or is it blue?",
    "Why?",
    "Which of the three small boys behind the wooden fence is holding the longest rope in his left hand today?",
)


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


class Shapes:
    def __init__(self, folder):
        self.photos, self.store = folder / "photos", folder / "store"
        self.bundle, self.script_bundle = folder / "shapes", folder / "shapes-script"
        self.backbone_options = ["--backbone", _tiny_backbone(folder / "backbone"), "--image-size", 32]
        self.photos.mkdir()
        chance, rows = random.Random(0), []
        for image_id in range(60):
            colour, asked = COLOURS[image_id % 4], chance.choice(COLOURS)
            picture, corner = Image.new("RGB", (48, 40), "grey"), chance.randrange(3)
            ImageDraw.Draw(picture).rectangle((corner, corner, 44 + chance.randrange(4), 38), colour)
            picture.save(self.photo(image_id))
            rows += [
                (image_id, "What colour is the box?", colour, "other"),
                (image_id, f"Is the box {asked}?", "yes" if asked == colour else "no", "yes/no"),
                (image_id, "How many boxes are there?", "1", "number"),
            ]
        self.question_rows = [{"question_id": i, "image_id": r[0], "question": r[1]} for i, r in enumerate(rows)]
        annotations = [
            {"question_id": i, "image_id": r[0], "answers": [{"answer": r[2]}], "answer_type": r[3]}
            for i, r in enumerate(rows)
        ]
        self.questions = write_json(folder / "questions.json", {"questions": self.question_rows})
        self.annotations = write_json(folder / "annotations.json", {"annotations": annotations})
        self.data = ["--questions", self.questions, "--annotations", self.annotations, "--images", self.store]

    def photo(self, image_id):
        return self.photos / f"COCO_val2014_{image_id:012d}.png"


def _tiny_backbone(folder):
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[16, 24], depths=[1, 1])).save_pretrained(folder)
    write_json(folder / "preprocessor_config.json", {"image_mean": [0.5] * 3, "image_std": [0.25] * 3})
    return folder


def write_store(path, features, fingerprint="generated"):
    with drafting(path, STORE) as draft:
        writer = StoreWriter(draft, Extractor("generated", fingerprint, next(iter(features.values())).shape[1]))
        writer.append(StoredImage(name, each, np.zeros((len(each), 4))) for name, each in features.items())
        writer.finish()
    return ImageStore(path)


class Ragged:
    """An untrained model, whose answer turns on every word, and images of 1 to 100 regions."""

    def __init__(self, folder):
        self.store, self.bundle, self.script_bundle = folder / "features", folder / "ragged", folder / "ragged-script"
        generator = np.random.default_rng(0)
        self.features = {
            f"r{regions}": 3 * generator.standard_normal((regions, 256), np.float32)
            for regions in (1, 2, 7, 36, 37, 100)
        }
        questions = [Question(i, "r7", text) for i, text in enumerate(SENTENCES)]
        answers = write_json(folder / "answers.json", [f"answer {i}" for i in range(300)])
        settings = TrainingSettings(hidden=40, epochs=0, answers=answers, min_word_count=1)
        self.model = train(
            "updn", questions, write_store(self.store, self.features), self.bundle, settings, print, print
        )
        export(self.model, self.script_bundle, "torchscript")


def eager_logits(model, features, text, module=None):
    """The plain model's logits for one text alone. `features` is a tensor [regions, feature size]."""
    mask = torch.ones(1, len(features), dtype=torch.bool)
    return (module or model.module)(features[None], mask, *pad_tokens([model.tokenizer.encode(text)]))[0]
