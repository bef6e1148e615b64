import copy
import json

import numpy as np
import pytest
import torch

from tests.samples import write_json
from vqaprobe_core.datasets import Question, read_dataset
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.settings import TrainingSettings
from vqaprobe_core.store import ImageStore
from vqaprobe_core.word_vectors import word_vectors
from vqaprobe_models.architectures.base import pad_tokens
from vqaprobe_models.export import bundle_writer
from vqaprobe_models.trained import TrainedModel
from vqaprobe_models.training.examples import Examples
from vqaprobe_models.training.train import split_by_image, train
from vqaprobe_models.training.vocabulary import frequent_answers


@pytest.fixture
def questions(shapes):
    return read_dataset(shapes.questions, shapes.annotations)


@pytest.fixture
def fit(shapes, questions, tmp_path):
    def trained(name, say=print, data=questions, **options):
        settings = TrainingSettings(**{"hidden": 16, "epochs": 3, "batch_size": 32} | options)
        return train("updn", data, ImageStore(shapes.store), tmp_path / name, settings, say, pytest.fail)

    return trained


def same_weights(first, second):
    return all(map(torch.equal, first.module.state_dict().values(), second.module.state_dict().values()))


def test_the_seed_decides_the_weights_and_neither_an_interruption_nor_the_files_order_does(fit, questions, tmp_path):
    def interrupt(line):
        if line.startswith("epoch 2"):
            raise KeyboardInterrupt

    undisturbed, lines = fit("undisturbed", validation_share=0), []
    with pytest.raises(KeyboardInterrupt):
        fit("resumed", interrupt, validation_share=0)
    assert not (tmp_path / "resumed").exists()
    assert same_weights(undisturbed, fit("resumed", lines.append, questions[::-1], validation_share=0))
    assert [line.partition(":")[0] for line in lines if "epoch" in line] == ["resuming after epoch 2", "epoch 3/3"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "undisturbed"]
    assert not same_weights(undisturbed, fit("reseeded", seed=1, validation_share=0))


def test_training_stops_when_validation_stalls(fit):
    lines = []
    model = fit("stalled", lines.append, epochs=30, patience=2, learning_rate=0.0)
    assert sum(line.startswith("epoch") for line in lines) == 3
    assert model.training["best_epoch"] == 1


def test_validation_shares_no_image_with_training(shapes, questions):
    training, validation = split_by_image(questions, ImageStore(shapes.store).index, 0.25, seed=0)
    assert (len(training), len(validation)) == (135, 45)
    assert not {q.image_id for q in training} & {q.image_id for q in validation}


def test_targets_are_soft_scores_of_normalised_answers(shapes, ragged):
    question = Question(0, 0, "How many?", ("2",) * 5 + ("Two",) + ("t-shirt",) * 2 + ("3", "many"))
    answers = frequent_answers([question], limit=3)
    examples = Examples.of([question], ImageStore(shapes.store), ragged.model.tokenizer, answers)
    assert answers == ["2", "t-shirt", "3"]
    assert next(examples.batches(8))[1][0].tolist() == pytest.approx([1, 0.6, 0.3])


def test_training_sees_the_logits_of_the_plain_model(shapes, questions):
    model = TrainedModel.load(shapes.bundle)
    tile, _, _ = next(Examples.of(questions, ImageStore(shapes.store), model.tokenizer, model.answers).batches(40))
    features = torch.from_numpy(np.stack(tile.images)[tile.pair_slot])
    tokens = pad_tokens([tile.texts[text] for text in tile.pair_text])
    plain = model.module(features, torch.ones(features.shape[:2], dtype=torch.bool), *tokens)
    torch.testing.assert_close(model.module.tile_logits(tile), plain, atol=1e-4, rtol=1e-4)


def test_word_vectors_start_the_embedding_and_means_come_from_the_training_set(fit, shapes, questions, tmp_path):
    (tmp_path / "vectors.txt").write_text("3 2\nbox 0.5 -1\nthe end 9 9\nzebra 2 2\nthe 3 4\n")
    model, store = fit("glove", epochs=0, vectors=tmp_path / "vectors.txt"), ImageStore(shapes.store)
    assert model.module.encoder.embedding.weight[list(model.tokenizer.encode("the box"))].tolist() == [
        [3, 4],
        [0.5, -1],
    ]
    embedded = model.module.encoder(*pad_tokens([model.tokenizer.encode(q.text) for q in questions]))
    torch.testing.assert_close(model.module.mean_question, embedded.mean(dim=0))
    regions = np.concatenate([store.regions(i).features for i in range(len(store))])
    np.testing.assert_allclose(model.module.mean_image, regions.mean(axis=0), rtol=1e-4, atol=1e-6)


def test_published_glove_vectors(real_data):
    vectors = word_vectors(["<unk>", "the", "and"], real_data / "formats" / "glove_50d_excerpt.txt")
    assert {word: vector.shape for word, vector in vectors.items()} == {"the": (50,), "and": (50,)}


def test_an_untrained_model_has_the_papers_size(run, shapes, tmp_path):
    answers = write_json(tmp_path / "answers.json", ["", *map(str, range(3128))])
    data = ["--questions", shapes.questions, "--images", shapes.store]
    assert run("train", "updn", *data, "--epochs=0", "--answers", answers, "-o", tmp_path / "big")[0] == 0
    sizes = json.loads((tmp_path / "big" / "manifest.json").read_text())["sizes"]
    assert (sizes["embedding"], sizes["hidden"], sizes["answers"]) == (300, 1280, 3129)


def test_training_straight_from_photographs(run, shapes, tmp_path):
    questions = write_json(
        tmp_path / "q.json", [*shapes.question_rows[:9], shapes.question_rows[9] | {"image_id": 999}]
    )
    data = ["--questions", questions, "--annotations", shapes.annotations, "--images", shapes.photos]
    annotations = json.loads(shapes.annotations.read_text())
    del annotations["annotations"][9]["image_id"]
    data[3] = write_json(tmp_path / "a.json", annotations)
    status, _, errors = run("train", "updn", *data, "--hidden=8", "--epochs=1", "-o", tmp_path / "model")
    assert (status, errors[0]) == (3, "error: question 9: image '999' is not in folder photos")
    assert TrainedModel.load(tmp_path / "model").extractor.name == "microsoft/resnet-50"
    assert run("ask", tmp_path / "model", "Why?", shapes.photo(40))[0] == 0


@pytest.mark.parametrize(
    ("graph", "tensor", "graph_format"),
    [
        ("AnswerGraph", "mean_question", "onnx"),
        ("AnswerGraph", "choice.fusion.region_key.bias", "torchscript"),
        ("SensitivityGraph", "dropout_gain", "torchscript"),  # which changes no answer and no score
    ],
)
def test_export_refuses_a_graph_that_differs(ragged, tmp_path, monkeypatch, graph, tensor, graph_format):
    build = getattr(bundle_writer, graph)

    def damaged(*arguments):
        module = copy.deepcopy(build(*arguments))
        if tensor == "dropout_gain":
            module.sensitivity.dropout_gain = 1.05
        else:
            module.state_dict()[tensor].add_(0.05)
        return module

    monkeypatch.setattr(bundle_writer, graph, damaged)
    with pytest.raises(VqaProbeError, match=f"export refused: the {graph.removesuffix('Graph').lower()} graph"):
        bundle_writer.export(ragged.model, tmp_path / "bundle", graph_format)
    assert not list(tmp_path.iterdir())
