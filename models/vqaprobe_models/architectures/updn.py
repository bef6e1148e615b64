"""Bottom-up and top-down attention (Anderson et al. 2018), at the sizes of Wu and Mooney 2019."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from vqaprobe_core.tiles import Tile, block_inputs
from vqaprobe_core.trie import trie_inputs
from vqaprobe_models.architectures.base import Architecture
from vqaprobe_models.architectures.gru import GruEncoder, TrieGru
from vqaprobe_models.architectures.sensitivity import region_sensitivities


class Fusion(nn.Module):
    """Everything after the question encoder. The eager model and both graphs are made of these steps."""

    def __init__(self, features: int, hidden: int, answers: int) -> None:
        super().__init__()
        self.region_key = nn.Linear(features, hidden)
        self.question_query = nn.Linear(hidden, hidden)
        self.attention_weight = nn.Parameter(torch.randn(hidden) / hidden**0.5)
        self.image_value = nn.Linear(features, hidden)
        self.question_gate = nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(0.5)
        self.widen = nn.Linear(hidden, 2 * hidden)
        self.answer = nn.Linear(2 * hidden, answers)
        # Under PyTorch's default the product starts so small that a small data set is learned late, and worse.
        for layer in (self.image_value, self.question_gate, self.widen):
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
        # Random biases would tilt an untrained model towards one answer.
        nn.init.zeros_(self.widen.bias)
        nn.init.zeros_(self.answer.bias)

    def query(self, questions: Tensor) -> Tensor:
        return torch.relu(self.question_query(questions)) * self.attention_weight

    def gate(self, questions: Tensor) -> Tensor:
        return torch.relu(self.question_gate(questions))

    def attend(self, features: Tensor, keys: Tensor, mask: Tensor, queries: Tensor) -> Tensor:
        """Queries [blocks, width, hidden] over regions [blocks, regions, _] give [blocks × width, features]."""
        visible = mask.unsqueeze(1)
        logits = torch.bmm(queries, keys.transpose(1, 2)).masked_fill(~visible, -1e30)
        # With nothing visible the result is zero, however much padding the tile has.
        weights = torch.softmax(logits, dim=2) * visible.float()
        return torch.bmm(weights, features).flatten(0, 1)

    def attend_blocks(
        self, features: Tensor, questions: Tensor, block_image: Tensor, block_mask: Tensor, block_text: Tensor
    ) -> Tensor:
        keys = torch.relu(self.region_key(features)).index_select(0, block_image)
        queries = nn.functional.embedding(block_text, self.query(questions))
        return self.attend(features.index_select(0, block_image), keys, block_mask, queries)

    def join(self, attended: Tensor, gates: Tensor) -> Tensor:
        return torch.relu(self.image_value(attended)) * gates

    def classify(self, joint: Tensor) -> Tensor:
        logits: Tensor = self.answer(self.dropout(torch.relu(self.widen(joint))))
        return logits


class UpDn(Architecture):
    max_tokens = 14
    paper_sizes: ClassVar[dict[str, int]] = {"embedding": 300, "hidden": 1280}

    def __init__(self, words: int, answers: int, features: int, embedding: int, hidden: int) -> None:
        super().__init__()
        self.encoder = GruEncoder(words, embedding, hidden)
        self.fusion = Fusion(features, hidden, answers)
        self.register_buffer("mean_image", torch.zeros(features))
        self.register_buffer("mean_question", torch.zeros(hidden))

    @property
    def word_embedding(self) -> nn.Embedding:
        return self.encoder.embedding

    @property
    def answer_layer(self) -> nn.Linear:
        return self.fusion.answer

    def embed_questions(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        return self.encoder.forward(tokens, lengths)

    def embed_pairs(self, features: Tensor, mask: Tensor, questions: Tensor) -> Tensor:
        keys = torch.relu_(self.fusion.region_key(features))
        attended = self.fusion.attend(features, keys, mask, self.fusion.query(questions).unsqueeze(1))
        return self.fusion.join(attended, self.fusion.gate(questions))

    def classify(self, joint: Tensor) -> Tensor:
        return self.fusion.classify(joint)

    def tile_logits(self, tile: Tile) -> Tensor:
        device = self.mean_image.device
        trie, blocks = (
            {name: torch.from_numpy(array).to(device) for name, array in inputs.items()}
            for inputs in (trie_inputs(tile.texts), block_inputs(tile))
        )
        questions = TrieGru(self.encoder)(**trie, mean_question=self.mean_question)
        pair_cell = blocks.pop("pair_cell")
        attended = self.fusion.attend_blocks(questions=questions, **blocks).index_select(0, pair_cell)
        gates = self.fusion.gate(questions).index_select(0, torch.from_numpy(tile.pair_text).to(device))
        return self.classify(self.fusion.join(attended, gates))

    def answer_graph(self) -> nn.Module:
        return _AnswerGraph(self)

    def sensitivity_graph(self) -> nn.Module:
        return _SensitivityGraph(self)


class _Graph(nn.Module):
    mean_image: Tensor
    mean_question: Tensor

    def __init__(self, model: UpDn) -> None:
        super().__init__()
        self.encoder, self.fusion = TrieGru(model.encoder), model.fusion
        self.register_buffer("mean_image", model.mean_image)
        self.register_buffer("mean_question", model.mean_question)


class _AnswerGraph(_Graph):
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
        pair_mean_image: Tensor,
        top_k: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        questions = self.encoder(words, node_word, node_parent, parents, depth_starts, text_state, self.mean_question)
        cells = self.fusion.attend_blocks(features, questions, block_image, block_mask, block_text)
        # The mean image follows the last cell: attention over one region is that region.
        rows = pair_cell.masked_fill(pair_mean_image, cells.size(0))
        attended = torch.cat([cells, self.mean_image.unsqueeze(0)]).index_select(0, rows)
        gates = self.fusion.gate(questions).index_select(0, block_text.flatten().index_select(0, pair_cell))
        joint = self.fusion.join(attended, gates)
        logits, answers = torch.topk(self.fusion.classify(joint), int(top_k[0]), dim=1)
        return answers, torch.sigmoid(logits), joint


class _SensitivityGraph(_Graph):
    key_shift: Tensor

    def __init__(self, model: UpDn) -> None:
        super().__init__(model)
        self.register_buffer("key_shift", model.fusion.region_key.weight.detach().sum(dim=1))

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
        targets: Tensor,
        on_logits: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        questions = self.encoder(words, node_word, node_parent, parents, depth_starts, text_state, self.mean_question)
        queries = nn.functional.embedding(block_text, self.fusion.query(questions))
        gates = self.fusion.gate(questions).index_select(0, block_text.flatten())
        projected = self.fusion.region_key(features).index_select(0, block_image)

        was_enabled = torch.is_grad_enabled()
        torch.set_grad_enabled(True)  # Triton calls under no-grad
        shift = torch.zeros_like(block_mask, dtype=features.dtype).unsqueeze(2).requires_grad_(True)
        # W(v + s·1) = Wv + s·W1, which keeps the costly projection out of the backward pass.
        keys = torch.relu(projected + shift * self.key_shift)
        attended = self.fusion.attend(features.index_select(0, block_image) + shift, keys, block_mask, queries)
        logits = self.fusion.classify(self.fusion.join(attended, gates))
        outputs = region_sensitivities(logits, shift, targets, on_logits)
        torch.set_grad_enabled(was_enabled)
        return outputs
