import io
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from vqaprobe_core.store import ImageStore
from vqaprobe_models import features


def test_the_default_store_holds_resnet_50s_grid(run, tmp_path):
    (tmp_path / "photos").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photos" / "1.png")
    assert run("features", tmp_path / "photos", "-o", tmp_path / "store")[0] == 0
    store = ImageStore(tmp_path / "store")
    normalised = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        network = transformers.ResNetModel.from_pretrained("microsoft/resnet-50")
        grid = network(torch.tensor(normalised).float().permute(2, 0, 1)[None]).last_hidden_state[0]
    regions = store.regions(0)
    assert regions.features.shape == (49, 2048)
    np.testing.assert_allclose(regions.features[2 * 7 + 5], grid[:, 2, 5], atol=1e-3)
    np.testing.assert_allclose(regions.boxes[2 * 7 + 5], np.array([5, 2, 6, 3]) / 7, atol=1e-6)
    assert Image.open(io.BytesIO(store.thumbnail(0))).size == (224, 224)


@pytest.mark.parametrize(("touched", "after"), [(None, [16, 12]), (59, [16, 12]), (0, [16, 16, 16, 12])])
def test_an_interrupted_run_continues_unless_a_finished_photograph_changed(
    run, shapes, tmp_path, monkeypatch, touched, after
):
    photos = shutil.copytree(shapes.photos, tmp_path / "photos")
    monkeypatch.setattr(features, "_CHUNK", 16)
    extract, extracted = features._extracted, []

    def interrupted_once(graph, chunk, size):
        extracted.append(len(chunk))
        if len(extracted) == 3:
            raise KeyboardInterrupt
        return extract(graph, chunk, size)

    monkeypatch.setattr(features, "_extracted", interrupted_once)
    command = ["features", photos, *shapes.backbone_options, "-o", tmp_path / "store"]
    assert run(*command)[0] == 130
    assert not (tmp_path / "store").exists()
    if touched is not None:
        (photos / shapes.photo(touched).name).touch()
    assert run(*command)[0] == 0
    assert extracted == [16, 16, 16, *after]
    resumed, whole = ImageStore(tmp_path / "store"), ImageStore(shapes.store)
    assert (resumed.index.names, resumed.extractor) == (whole.index.names, whole.extractor)
    for position in range(len(whole)):
        assert resumed.regions(position).features == pytest.approx(whole.regions(position).features, abs=1e-5)


def test_a_corrupt_photograph_is_named_and_the_rest_are_stored(run, shapes, tmp_path):
    photos = shutil.copytree(shapes.photos, tmp_path / "photos")
    (photos / "torn.jpg").write_bytes(b"torn")
    shutil.copy(shapes.photo(0), photos / "caf\udce9.png")
    (photos / "._resource-fork.jpg").write_bytes(b"not a photograph")
    status, _, errors = run("features", photos, *shapes.backbone_options, "-o", tmp_path / "store")
    assert (status, len(errors), len(ImageStore(tmp_path / "store"))) == (3, 2, 60)
    assert "torn.jpg" in str(errors) and "is not UTF-8" in str(errors)


def test_a_folder_without_one_readable_photograph_leaves_nothing(run, shapes, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "torn.jpg").write_bytes(b"torn")
    status, _, errors = run("features", tmp_path / "photos", *shapes.backbone_options, "-o", tmp_path / "store")
    assert status == 1 and "could be read" in errors[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
