"""Writing a bundle: weights, vocabularies, checked graphs and the manifest."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import safetensors.torch
import torch
from torch import nn

from vqaprobe_core.bundle import BUNDLE, WEIGHTS, Manifest, manifest_name, write_mean_image, write_vocabularies
from vqaprobe_core.folders import content_hash, drafting
from vqaprobe_core.graphs import (
    GraphFormat,
    Signature,
    answer_signature,
    extract_signature,
    project_signature,
    sensitivity_signature,
)
from vqaprobe_core.novelty import INDEX_FOLDER, bind_index
from vqaprobe_core.tiles import answer_inputs
from vqaprobe_models.eager import plain_attention
from vqaprobe_models.export.graph_files import load_graph, write_onnx, write_torchscript
from vqaprobe_models.export.parity import (
    Graph,
    after_projecting,
    check_answer_graph,
    check_sensitivity_graph,
    random_tile,
)
from vqaprobe_models.export.tile_graphs import AnswerGraph, SensitivityGraph
from vqaprobe_models.export.triton_config import triton_config
from vqaprobe_models.trained import TrainedModel

Graphs = dict[str, tuple[GraphFormat, Signature]]


def export(
    model: TrainedModel, target: Path | str, graph_format: GraphFormat | None = None, overwrite: bool = False
) -> None:
    target = Path(target)
    with drafting(target, BUNDLE, overwrite) as draft:
        write_bundle(model, draft.output, target.resolve().name, graph_format)


def write_bundle(model: TrainedModel, folder: Path, name: str, graph_format: GraphFormat | None) -> Manifest:
    """Fills `folder`, which is emptied first, since a resumed draft may hold half an export."""
    shutil.rmtree(folder)
    folder.mkdir()
    model.module.cpu().eval().requires_grad_(False)
    weights = {name: tensor.clone().contiguous() for name, tensor in model.module.stored_weights().items()}  # untied
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(weights))
    write_vocabularies(folder, model.tokenizer, model.answers)
    write_mean_image(folder, model.module.mean_image.numpy())
    graphs = _write_graphs(model, folder, graph_format or model.module.graph_format)
    optional = {
        "answers": True,
        "region-mask": not model.module.fixed_regions,
        "mean-image": model.has_means,
        "mean-question": model.has_means,
        "joint-embedding": bool(model.module.novelty_metric),
        "sensitivity": "sensitivity" in graphs,
        "gradient-times-input": "sensitivity" in graphs and not model.module.unit_regions,
        "photographs": "extract" in graphs,
    }
    manifest = Manifest(
        name=manifest_name(name),
        hash="",
        architecture=model.architecture,
        sizes=model.sizes,
        capabilities=[capability for capability, has in optional.items() if has],
        tile_layout="trie",
        extractor=model.extractor,
        graphs={},
        training=model.training,
        tile_scales=model.module.tile_scales,
        strips=model.module.strips,
    )
    manifest = seal(folder, manifest, graphs)
    if model.index:
        bind_index(shutil.copytree(model.index, folder / INDEX_FOLDER), manifest.hash)
    return manifest


def seal(folder: Path, manifest: Manifest, graphs: Graphs) -> Manifest:
    """Hashes the folder's files, moves the graphs into a Triton repository, and writes the manifest."""
    manifest = msgspec.structs.replace(
        manifest,
        hash=content_hash({path.name: path for path in folder.iterdir()}),
        graphs={graph: file_format for graph, (file_format, _) in graphs.items()},
    )
    for graph, (file_format, signature) in graphs.items():
        path = manifest.graph_path(folder, graph)
        path.parent.mkdir(parents=True)
        (folder / graph).rename(path)
        config = triton_config(manifest.triton_name(graph), file_format, signature, graph == "sensitivity")
        (path.parents[1] / "config.pbtxt").write_text(config)
    BUNDLE.write_header(folder, manifest)
    return manifest


@plain_attention()
def _write_graphs(model: TrainedModel, folder: Path, graph_format: GraphFormat) -> Graphs:
    """Each graph goes to a file named after it, and is checked as read back from there."""
    module, feature_size = model.module, model.extractor.feature_size
    scriptable, projection = module.for_graphs(), module.projection()
    example = answer_inputs(random_tile(module, (2, 7, 4, 6), np.random.default_rng(0)), top_k=1)
    graphs: Graphs = {}

    def written(name: str, graph: nn.Module, signature: Signature) -> Graph:
        graphs[name] = graph_format, signature
        if graph_format == "onnx":
            write_onnx(graph.eval(), signature, example, folder / name, script=True)
        else:
            write_torchscript(graph.eval(), folder / name)
        return load_graph(folder / name, graph_format, signature)

    signature = answer_signature(feature_size, module.fusion.joint_size, projection is not None)
    answer = written("answer", AnswerGraph(scriptable, graph_format), signature)
    check_answer_graph(module, answer)
    if projection is not None:
        signature = project_signature(feature_size, projection(torch.from_numpy(example["features"]))[0].size(2))
        check_answer_graph(module, after_projecting(written("project", projection, signature), answer))
    if module.sees_image:
        graphs["sensitivity"] = ("torchscript", sensitivity_signature(feature_size))
        write_torchscript(SensitivityGraph(scriptable).eval(), folder / "sensitivity")
        check_sensitivity_graph(module, load_graph(folder / "sensitivity", *graphs["sensitivity"]))
    if model.extract_graph and model.extractor.image_size:  # checked when the store was made
        shutil.copyfile(model.extract_graph, folder / "extract")
        graphs["extract"] = ("onnx", extract_signature(model.extractor.image_size, feature_size))
    return graphs
