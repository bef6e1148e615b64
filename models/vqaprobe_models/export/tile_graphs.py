"""The answer and sensitivity graphs of any architecture, with the inputs of `vqaprobe_core.graphs`."""

import torch
from torch import Tensor, nn

from vqaprobe_core.graphs import GraphFormat
from vqaprobe_models.architectures.base import Architecture
from vqaprobe_models.architectures.parts import Trie, blocks_of
from vqaprobe_models.architectures.updn_fusion import ProductFusion
from vqaprobe_models.export.choice import SCREENED_FROM, PlainChoice, ScreenedChoice


class _TileGraph(nn.Module):
    mean_question: Tensor

    def __init__(self, model: Architecture) -> None:
        super().__init__()
        self.encoder = model.encoder.over_trie()
        self.register_buffer("mean_question", model.mean_question)


class AnswerGraph(_TileGraph):
    def __init__(self, model: Architecture, graph_format: GraphFormat) -> None:
        super().__init__(model)
        fusion = model.fusion.for_onnx() if graph_format == "onnx" else model.fusion
        # It holds the fusion, since the ONNX exporter fails on a module that has two owners.
        self.choice: PlainChoice | ScreenedChoice = PlainChoice(fusion, model.softmax)
        # PyTorch's 8-bit product is fast on few processors.
        if graph_format == "onnx" and isinstance(fusion, ProductFusion) and model.answer_count >= SCREENED_FROM:
            self.choice = ScreenedChoice(fusion)

    def forward(
        self,
        features: Tensor,
        words: Tensor,
        node_word: Tensor,
        node_parent: Tensor,
        parents: Tensor,
        depth_starts: Tensor,
        text_state: Tensor,
        block_image: Tensor,
        block_mask: Tensor,
        block_text: Tensor,
        pair_cell: Tensor,
        top_k: Tensor,
        strip_starts: Tensor,
        screen: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        trie = Trie(words, node_word, node_parent, parents, depth_starts, text_state)
        questions = self.encoder(trie, self.mean_question)
        answers: list[Tensor] = []
        scores: list[Tensor] = []
        joints: list[Tensor] = []
        for strip in range(strip_starts.size(0) - 1):
            start, end = strip_starts[strip], strip_starts[strip + 1]
            image, text, first, last = int(start[0]), int(start[1]), int(start[2]), int(end[2])
            blocks = blocks_of(
                block_image[first:last] - image,
                block_mask[first:last],
                (block_text[first:last] - text).clamp(min=0),  # an unused cell holds 0
                pair_cell[int(start[3]) : int(end[3])] - first * block_text.size(1),
            )
            images, texts = features[image : int(end[0])], questions[text : int(end[1])]
            joint = self.choice.fusion.join_tile(images, texts, blocks)
            answer, score = self.choice(joint, int(top_k[0]), bool(screen[0]))
            answers.append(answer)
            scores.append(score)
            joints.append(joint)
        return torch.cat(answers), torch.cat(scores), torch.cat(joints)


class SensitivityGraph(_TileGraph):
    def __init__(self, model: Architecture) -> None:
        super().__init__(model)
        self.sensitivity = model.sensitivity()

    def forward(
        self,
        features: Tensor,
        words: Tensor,
        node_word: Tensor,
        node_parent: Tensor,
        parents: Tensor,
        depth_starts: Tensor,
        text_state: Tensor,
        block_image: Tensor,
        block_mask: Tensor,
        block_text: Tensor,
        pair_cell: Tensor,
        targets: Tensor,
        on_logits: Tensor,
        times_input: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        questions = self.encoder(
            Trie(words, node_word, node_parent, parents, depth_starts, text_state), self.mean_question
        )
        blocks = blocks_of(block_image, block_mask, block_text, pair_cell)
        answers, scores, sensitivities = self.sensitivity(features, questions, blocks, targets, on_logits, times_input)
        return answers, scores, sensitivities
