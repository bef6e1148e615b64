"""Settings and their defaults. The command line shows them in its help, so this file imports nothing slow."""

from dataclasses import dataclass
from pathlib import Path

from vqaprobe_core.errors import VqaProbeError

DEVICES = ("auto", "cpu", "cuda")
PROBE_NAMES = ("partial", "pos-drop", "cross-image", "sensitivity")
TILE_PAIRS = {"cpu": 1024, "cuda": 8192}  # on a CPU, larger tiles lose more to the cache than they share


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
    """The defaults are those of Wu and Mooney 2019, section 4."""

    hidden: int | None = None  # None is the size in the architecture's paper
    epochs: int = 20
    batch_size: int = 384
    learning_rate: float = 1e-3
    patience: int = 5
    validation_share: float = 0.1
    min_word_count: int = 5
    max_answers: int = 3129
    answers: Path | None = None
    vectors: Path | None = None
    seed: int = 0
    device: str = "auto"


@dataclass(frozen=True)
class ServerSettings:
    triton: str | None = None  # HOST:PORT; None runs the graphs in this process
    tagger: str = "lexicon"
    device: str = "auto"
    tile_pairs: int | None = None  # None is TILE_PAIRS for the device
