"""The 8-bit pass may only rule out answers that float32 would not have given."""

import numpy as np
import pytest
import torch
from torch import nn

from vqaprobe_core.graphs import Signature, TensorSpec
from vqaprobe_models.architectures.updn_fusion import UpDnFusion
from vqaprobe_models.export.choice import ScreenedChoice
from vqaprobe_models.export.graph_files import load_graph, write_onnx

HIDDEN, ANSWERS = 64, 300
SIGNATURE = Signature(
    (TensorSpec("joint", "float32", ("pairs", HIDDEN)), TensorSpec("k", "int64", (1,))),
    (
        TensorSpec("answers", "int64", ("pairs", "k")),
        TensorSpec("scores", "float32", ("pairs", "k")),
        TensorSpec("possible", "bool", ("groups", ANSWERS)),
    ),
)


class Screened(nn.Module):
    def __init__(self, fusion):
        super().__init__()
        self.choice = ScreenedChoice(fusion)
        self.choice.group = 3  # so that few pairs lend each other candidates

    def forward(self, joint, k):
        answers, scores = self.choice(joint, int(k[0]), True)
        return answers, scores, self.choice.possible(self.choice.fusion.widened(joint), int(k[0]))


def plain(fusion, joint):
    pass


def alike_in_8_bits(fusion, joint):
    fusion.answer.weight[:] = fusion.answer.weight[0] + 1e-4 * torch.randn(ANSWERS, 2 * HIDDEN)


def only_the_weights_are_rounded(fusion, joint):
    """The units are whole numbers up to 127, and the weights that decide are rounded to zero."""
    joint[:], fusion.widen.weight[:] = torch.randint(-1, 2, joint.shape), torch.randint(-1, 2, (2 * HIDDEN, HIDDEN))
    fusion.widen.weight[:2], fusion.widen.bias[0] = 0, 127
    fusion.answer.weight.mul_(0.1)[:, 1] = 100
    fusion.answer.bias.normal_(std=0.01)


def only_the_units_are_rounded(fusion, joint):
    """The weights are whole steps, and the units that decide are rounded to zero."""
    fusion.answer.weight[:] = torch.randint(-127, 128, (ANSWERS, 2 * HIDDEN)) / 1024
    fusion.answer.weight[:, 0], fusion.answer.weight[:, 1], fusion.widen.bias[0] = 0, 127 / 1024, 1e4
    fusion.answer.bias.normal_(std=0.01)


def biases_decide(fusion, joint):
    fusion.answer.bias.normal_()
    fusion.answer.weight[::2] = 0


@pytest.mark.parametrize(
    "shape", [plain, alike_in_8_bits, only_the_weights_are_rounded, only_the_units_are_rounded, biases_decide]
)
@torch.no_grad()
def test_screening_changes_no_answer_and_no_score(shape, tmp_path):
    torch.manual_seed(0)
    fusion = UpDnFusion(8, HIDDEN, ANSWERS).eval().requires_grad_(False)
    joint = torch.randn(200, HIDDEN) * torch.logspace(-2, 0.5, 200).unsqueeze(1)
    shape(fusion, joint)
    joint[7] = 0
    write_onnx(Screened(fusion), SIGNATURE, {"joint": joint.numpy(), "k": np.array([1])}, tmp_path / "graph", True)
    run, logits = load_graph(tmp_path / "graph", "onnx", SIGNATURE), fusion.classify(joint)
    for k in (5, 1):
        outputs, best = run({"joint": joint.numpy(), "k": np.array([k])}), logits.topk(k).values
        behind = best - logits.gather(1, torch.from_numpy(outputs["answers"]))
        assert (behind.abs() <= 2e-6 * logits.abs().amax(dim=1, keepdim=True)).all()
        np.testing.assert_allclose(outputs["scores"], best.sigmoid(), atol=1e-6)
    if shape is plain:
        assert np.median(outputs["possible"].sum(axis=1)) < ANSWERS / 20
