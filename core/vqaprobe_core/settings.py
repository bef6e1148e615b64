"""Settings and their defaults. The command line shows them in its help, so this file imports nothing slow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vqaprobe_core.errors import VqaProbeError

DEVICES = ("auto", "cpu", "cuda")
PROBE_NAMES = ("partial", "pos-drop", "cross-image", "unimodal", "novelty", "sensitivity", "grounding")
COMPANIONS = {"partial": "each-word", "pos-drop": "random-drop"}  # the service's further probes, which audits add
MAX_PIXELS = 64_000_000
NEIGHBOURS, MAX_NEIGHBOURS = 50, 100
TILE_PAIRS = {"cpu": 1024, "cuda": 8192, "endpoint": 32}  # on a CPU, larger tiles lose more to the cache
GPU_WORKERS = 6  # about what the server's own process can keep up with


def require_probe(name: str) -> str:
    if name not in PROBE_NAMES:
        raise VqaProbeError(f"unknown probe {name!r}: choose from {', '.join(PROBE_NAMES)}")
    return name


@dataclass(frozen=True)
class FeatureSettings:
    backbone: str = "microsoft/resnet-50"
    image_size: int = 224
    device: str = "auto"


@dataclass(frozen=True)
class TrainingSettings:
    """The defaults are those of Wu and Mooney 2019, section 4. None is the value in the architecture's paper."""

    hidden: int | None = None
    sketch: int | None = None
    parallel: bool | None = None
    epochs: int = 20
    batch_size: int | None = None
    learning_rate: float = 1e-3
    patience: int = 5
    validation_share: float = 0.1
    min_word_count: int = 5
    max_answers: int | None = None
    answers: Path | None = None
    vectors: Path | None = None
    index: bool = True  # whether to build the novelty index
    seed: int = 0
    device: str = "auto"


# Where fine-tuning differs from those. The epochs are for each stage.
FINE_TUNING: dict[str, Any] = {"epochs": 15, "learning_rate": 1e-5}


@dataclass(frozen=True)
class SelfCriticalSettings:
    influence_weight: float = 20
    critical_weight: float = 2000
    bucket: int = 5
    train_on: str = "probabilities"  # or "logits"


class ChatSettings:
    prompt = "{question}\nAnswer with a single word or phrase."
    max_tokens = 16
    image_size = 1024
    concurrency = 8


@dataclass(frozen=True)
class ServerSettings:
    triton: str | None = None  # HOST:PORT; None runs the graphs in this process
    tagger: str = "lexicon"
    device: str = "auto"
    tile_pairs: int | None = None  # None suits the device
    workers: int | None = None  # processes that expand large requests; None suits the device
