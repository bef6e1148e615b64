"""`tests/released` holds what version 0.1.0 wrote from generated data. Every later version must open it."""

from pathlib import Path

import pytest
import torch

from tests.samples import SENTENCES, eager_logits
from vqaprobe import Client, ImageId, Item
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.settings import ServerSettings
from vqaprobe_core.store import ImageStore
from vqaprobe_models.trained import TrainedModel
from vqaprobe_server.server import serving

RELEASED = Path(__file__).parents[1] / "released"


@pytest.mark.parametrize("exported_again", [False, True])
def test_a_bundle_of_format_2_answers_as_its_weights_do(run, tmp_path, exported_again):
    path, store = RELEASED / "bundle-2", ImageStore(RELEASED / "store-1")
    model = TrainedModel.load(path)
    if exported_again:
        assert run("export", path, "-o", tmp_path / "bundle-2")[0] == 0
        path = tmp_path / "bundle-2"
    assert Bundle(path).manifest.strips == 4 * exported_again
    others = list(map(ImageId, range(1, 10)))
    with serving([Bundle(path)], [store], ServerSettings(), "127.0.0.1:0") as server, Client(server.address) as client:
        items = [Item(text, ImageId(0), others) for text in SENTENCES]
        results = list(client.probe_many("bundle-2", items, ["partial", "cross-image", "novelty"]))
        results.append(client.probe("bundle-2", "Why?", ImageId(0), ["cross-image"], other_images=others))
        assert client.sensitivity("bundle-2", "Why?", ImageId(2)).sensitivities.shape == (1, 3)
    assert {neighbour.question for neighbour in results[0].neighbours} == set(SENTENCES)
    for variant in (variant for result in results for variant in result.variants):
        logits = eager_logits(model, torch.tensor(store.regions(variant.image.id).features), variant.text)
        assert variant.answer == model.answers[logits.argmax()]
        assert variant.score == pytest.approx(float(logits.max().sigmoid()), abs=1e-6)
