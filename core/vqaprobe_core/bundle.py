"""The bundle: one folder per model, where the packages that make models and serve them meet."""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from vqaprobe_core.arrays import Floats
from vqaprobe_core.chat import ChatEndpoint
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.folders import FolderKind, read_json, write_json
from vqaprobe_core.graphs import GraphFormat
from vqaprobe_core.novelty import INDEX_FOLDER, is_index_of
from vqaprobe_core.store import Extractor
from vqaprobe_core.tokenizer import Tokenizer, read_tokenizer

BUNDLE = FolderKind("bundle", "manifest.json", "vqaprobe.bundle", version=3)
WEIGHTS, TOKENIZER, ANSWER_LIST, MEAN_IMAGE = "weights.safetensors", "tokenizer.json", "answers.json", "mean_image.json"
REPOSITORY = "triton"
GRAPH_FILES: dict[GraphFormat, str] = {"onnx": "model.onnx", "torchscript": "model.pt"}


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    hash: str
    architecture: str
    sizes: dict[str, int]
    capabilities: list[str]
    tile_layout: Literal["trie", "tokens", "chat"]
    extractor: Extractor
    graphs: dict[str, GraphFormat]
    training: dict[str, Any]
    tile_scales: dict[str, float] = {}  # by graph: its tiles' size against the usual
    strips: int = 0  # how many tiles' worth the answer graph takes at once on a CPU; 0 if it knows no strips
    endpoint: ChatEndpoint | None = None  # in place of graphs

    def triton_name(self, graph: str) -> str:
        return f"{self.name}-{self.hash}-{graph}"

    def graph_path(self, bundle: Path, graph: str) -> Path:
        return bundle / REPOSITORY / self.triton_name(graph) / "1" / GRAPH_FILES[self.graphs[graph]]


def manifest_name(folder_name: str) -> str:
    """As Triton allows it."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", folder_name)


def write_vocabularies(folder: Path, tokenizer: Tokenizer, answers: list[str]) -> None:
    tokenizer.write(folder / TOKENIZER)
    write_json(folder / ANSWER_LIST, answers)


def write_mean_image(folder: Path, region: Floats) -> None:
    write_json(folder / MEAN_IMAGE, region.tolist(), indent=-1)


class Bundle:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.resolve().name
        self.manifest = BUNDLE.read_header(path, Manifest)

    def read_tokenizer(self) -> Tokenizer:
        tokenizer = read_tokenizer(self.path / TOKENIZER)
        self._require_size("words", len(tokenizer))
        return tokenizer

    def read_answers(self) -> list[str]:
        answers: list[str] = read_json(self.path / ANSWER_LIST, list[str])
        self._require_size("answers", len(answers))
        return answers

    def _require_size(self, name: str, size: int) -> None:
        # An index past a graph's tables would poison a GPU for every later request.
        if size != self.manifest.sizes[name]:
            raise VqaProbeError(f"bundle {self.path} is damaged: its vocabularies do not match its manifest")

    def graph_path(self, graph: str) -> Path:
        return self.manifest.graph_path(self.path, graph)

    def read_mean_image(self) -> Floats:
        """The mean of the training images' regions: once, or as often as the model needs."""
        if not (self.path / MEAN_IMAGE).exists():
            raise VqaProbeError(f"bundle {self.path} has the graphs of format 1: run `vqaprobe export` on it")
        region = read_json(self.path / MEAN_IMAGE, list[float])
        return np.array([region] * self.manifest.sizes.get("regions", 1), np.float32)

    @property
    def index_path(self) -> Path | None:
        return self.path / INDEX_FOLDER if is_index_of(self.path / INDEX_FOLDER, self.manifest.hash) else None
