"""The ways that images reach a graph: in strips, with kept projections, and through the GPU's feeder."""

import numpy as np
import pytest
import torch

from tests.samples import SENTENCES, eager_logits, write_store
from vqaprobe import Client, ImageId, Item
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.settings import ServerSettings
from vqaprobe_server.backends.embedded import EmbeddedBackend
from vqaprobe_server.backends.feeding import Feeder
from vqaprobe_server.server import serving

IMAGES = list(map(ImageId, range(90)))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    random = np.random.default_rng(1)
    features = {str(n): 3 * random.standard_normal((1 + n, 256), np.float32) for n in range(len(IMAGES))}
    return write_store(tmp_path_factory.mktemp("feeding") / "store", features)


@pytest.fixture
def calls(monkeypatch):
    made, run = [], EmbeddedBackend.run

    def recorded(backend, bundle, graph, inputs, *rest):
        made.append((graph, inputs))
        return run(backend, bundle, graph, inputs, *rest)

    monkeypatch.setattr(EmbeddedBackend, "run", recorded)
    return made


@pytest.fixture(params=["bundle", "script_bundle"])
def connect(request, ragged, store):
    """Gives a function that asks, and checks every answer against the eager model."""
    bundle = Bundle(getattr(ragged, request.param))

    def connected():
        started = serving([bundle], [store], ServerSettings(), "127.0.0.1:0", lazy=True)
        client = Client(started.__enter__().address)
        request.addfinalizer(lambda: (client.close(), started.__exit__(None, None, None)))

        def ask(items, probes):
            for variant in (v for result in client.probe_many(bundle.name, items, probes) for v in result.variants):
                features = torch.tensor(store.regions(variant.image.id).features)
                kept = {"relevant": slice(1), "others": slice(1, None)}.get(variant.variant, slice(None))
                logits = eager_logits(ragged.model, features[kept], variant.text)
                assert variant.answer == ragged.model.answers[logits.argmax()]
                assert variant.score == pytest.approx(float(logits.max().sigmoid()), abs=1e-5)

        return ask

    return connected


def test_a_tile_in_strips_gives_the_eager_answers(connect, calls, monkeypatch):
    monkeypatch.setattr("vqaprobe_server.layouts.trie._STRIP_ROWS", 500)
    items = [Item(SENTENCES[n % 8], image, relevant_regions=[0]) for n, image in enumerate(IMAGES[1:])]
    connect()(items[::2], ["grounding", "pos-drop"])
    assert max(len(inputs["strip_starts"]) - 1 for _, inputs in calls) > 1


def test_the_next_question_projects_only_the_new_images(connect, calls):
    ask, projected = connect(), []
    for text, images in zip(SENTENCES, (IMAGES[:60], IMAGES[59::-1], IMAGES[40:]), strict=False):
        calls.clear()
        ask([Item(text, images[0], images[1:])], ["cross-image"])
        projected.append(sum(len(inputs["features"]) for graph, inputs in calls if graph == "project"))
    assert projected == [60, 0, 30]


def test_the_feeder_uploads_an_image_once_and_tiles_suit_its_memory(connect, calls, monkeypatch):
    """On the CPU, so without pinned memory and streams."""
    uploaded, upload = [], Feeder._upload
    monkeypatch.setattr(Feeder, "_upload", lambda feeder, images: uploaded.extend(images) or upload(feeder, images))
    feeder = Feeder("cpu", 64 << 20)
    monkeypatch.setattr(EmbeddedBackend, "feeder", lambda *_: feeder)
    monkeypatch.setattr(EmbeddedBackend, "local", False)
    monkeypatch.setattr("vqaprobe_server.planner._WORKERS", 1)
    ask = connect()
    for text in SENTENCES[:2]:
        ask([Item(text, image) for image in IMAGES[:20]], ["partial"])
    assert len(uploaded) == 20
    feeder.free_memory()
    ask([Item("Why?", IMAGES[0])], [])
    assert len(uploaded) == 21
    assert all(isinstance(inputs["features"], torch.Tensor) for _, inputs in calls)
    assert 32 < max(len(inputs["pair_cell"]) for _, inputs in calls) <= 4 * 32 < 20 * 7
