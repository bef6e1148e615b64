"""The inputs and outputs of a bundle's graphs. docs/formats.md explains each tensor."""

from dataclasses import dataclass
from typing import Literal

GraphFormat = Literal["onnx", "torchscript"]

# Triton's PyTorch backend finds an output by the position after the two underscores.
ANSWERS, SCORES = "answers__0", "scores__1"
JOINT, SENSITIVITIES = "joint__2", "sensitivities__2"
FEATURES, BOXES = "features__0", "boxes__1"
PROJECTION = "projection__0"
STRIP_INPUTS = ("strip_starts", "screen")  # which the answer graph of a format 2 bundle lacks
STEERING_INPUTS = ("depth_starts", "top_k", *STRIP_INPUTS)  # a graph reads these as numbers, best on the host


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    shape: tuple[str | int, ...]  # a name stands for a size that varies


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


def _tile_inputs(feature_size: int | str) -> tuple[TensorSpec, ...]:
    return (
        TensorSpec("features", "float32", ("images", "regions", feature_size)),
        TensorSpec("words", "int64", ("words",)),
        TensorSpec("node_word", "int64", ("nodes",)),
        TensorSpec("node_parent", "int64", ("nodes",)),
        TensorSpec("parents", "int64", ("parents",)),
        TensorSpec("depth_starts", "int64", ("depths", 2)),
        TensorSpec("text_state", "int64", ("texts",)),
        TensorSpec("block_image", "int64", ("blocks",)),
        TensorSpec("block_mask", "bool", ("blocks", "regions")),
        TensorSpec("block_text", "int64", ("blocks", "width")),
        TensorSpec("pair_cell", "int64", ("pairs",)),
    )


def answer_signature(feature_size: int, joint_size: int, takes_projections: bool) -> Signature:
    return Signature(
        (
            *_tile_inputs("columns" if takes_projections else feature_size),
            TensorSpec("top_k", "int64", (1,)),
            TensorSpec("strip_starts", "int64", ("strips", 4)),
            TensorSpec("screen", "bool", (1,)),
        ),
        (
            TensorSpec(ANSWERS, "int64", ("pairs", "k")),
            TensorSpec(SCORES, "float32", ("pairs", "k")),
            TensorSpec(JOINT, "float32", ("pairs", joint_size)),
        ),
    )


def project_signature(feature_size: int, projection_size: int) -> Signature:
    return Signature(
        _tile_inputs(feature_size)[:1], (TensorSpec(PROJECTION, "float32", ("images", "regions", projection_size)),)
    )


def sensitivity_signature(feature_size: int) -> Signature:
    return Signature(
        (
            *_tile_inputs(feature_size),
            TensorSpec("targets", "int64", ("pairs", "k")),
            TensorSpec("on_logits", "bool", ("pairs",)),
            TensorSpec("times_input", "bool", ("pairs",)),
        ),
        (
            TensorSpec(ANSWERS, "int64", ("pairs", "k")),
            TensorSpec(SCORES, "float32", ("pairs", "k")),
            TensorSpec(SENSITIVITIES, "float32", ("pairs", "k", "regions")),
        ),
    )


def _token_inputs(regions: int, feature_size: int) -> tuple[TensorSpec, ...]:
    return (
        TensorSpec("features", "float32", ("images", regions, feature_size)),
        TensorSpec("tokens", "int64", ("tokens",)),
        TensorSpec("lengths", "int64", ("pairs",)),
        TensorSpec("pair_rows", "int64", ("pairs", "longest")),
        TensorSpec("pair_cell", "int64", ("tokens",)),
        TensorSpec("image_rows", "int64", ("images", "most")),
        TensorSpec("image_cell", "int64", ("tokens",)),
    )


def token_answer_signature(regions: int, feature_size: int) -> Signature:
    return Signature(
        _token_inputs(regions, feature_size),
        (TensorSpec(ANSWERS, "int64", ("pairs", "k", "steps")), TensorSpec(SCORES, "float32", ("pairs", "k"))),
    )


def token_sensitivity_signature(regions: int, feature_size: int) -> Signature:
    answering = token_answer_signature(regions, feature_size)
    extras = TensorSpec("targets", "int64", ("pairs", "k", "steps")), TensorSpec("times_input", "bool", ("pairs",))
    heat = TensorSpec(SENSITIVITIES, "float32", ("pairs", "k", "regions"))
    return Signature((*answering.inputs, *extras), (*answering.outputs, heat))


def extract_signature(image_size: int, feature_size: int) -> Signature:
    return Signature(
        (TensorSpec("pixels", "uint8", ("images", image_size, image_size, 3)),),
        (
            TensorSpec(FEATURES, "float32", ("images", "regions", feature_size)),
            TensorSpec(BOXES, "float32", ("images", "regions", 4)),
        ),
    )
