"""The stand-in backends refuse what Triton's native ones refuse."""

import mmap
import tempfile
import urllib.request
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
import tritonclient.grpc as grpcclient
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.real_triton.server import running_triton, unavailable_reason

pytestmark = pytest.mark.skipif(unavailable_reason() is not None, reason=unavailable_reason() or "")

LOOKUP = """
<ir_version: 8, opset_import: ["" : 17]>
lookup (float[N, 2] table, int64[K] rows) => (float[K, 2] found__0, bool[K, 2] nonzero__1) {
    found__0 = Gather(table, rows)
    nonzero__1 = Cast<to = 9>(found__0)
}
"""
TABLE, ROWS, FOUND = ("table", "FP32", [-1, 2]), ("rows", "INT64", [-1]), ("found__0", "FP32", [-1, 2])
X, Y = ("x", "FP32", [-1]), ("y__0", "FP32", [-1])


class Gradient(torch.nn.Module):
    def forward(self, x):
        torch.set_grad_enabled(True)
        x = x.detach().requires_grad_(True)
        gradient = torch.autograd.grad([(x * x).sum()], [x])[0]
        assert gradient is not None
        return gradient


class Masked(torch.nn.Module):
    def forward(self, pixels, keep):
        return pixels * keep, torch.tensor([torch.is_grad_enabled()])


def write_model(folder, model, inputs, outputs, extra=""):
    (folder / "1").mkdir(parents=True)
    if isinstance(model, str):
        backend = "onnxruntime"
        onnx.save(onnx.parser.parse_model(model), folder / "1" / "model.onnx")
    else:
        backend = "pytorch"
        with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
            torch.jit.script(model).save(folder / "1" / "model.pt")
    tensors = [
        f'{kind} {{ name: "{name}" data_type: TYPE_{data_type} dims: {dims} }}'
        for kind, specs in (("input", inputs), ("output", outputs))
        for name, data_type, dims in specs
    ]
    lines = [f'backend: "{backend}"', "max_batch_size: 0", "instance_group { count: 1 }", *tensors, extra]
    (folder / "config.pbtxt").write_text("\n".join(lines))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return tmp_path_factory.mktemp("repository")


@pytest.fixture(scope="module")
def triton(repository):
    write_model(repository / "lookup", LOOKUP, [TABLE, ROWS], [FOUND, ("nonzero__1", "BOOL", [-1, 2])])
    write_model(repository / "guarded", Gradient(), [X], [Y])
    unguarded = 'parameters { key: "INFERENCE_MODE" value { string_value: "false" } }'
    write_model(repository / "gradient", Gradient(), [X], [("y__0", "FP32", [2])], unguarded)
    inputs = [("mask__1", "BOOL", [-1]), ("image__0", "UINT8", [-1])]
    outputs = [("grad_enabled__1", "BOOL", [1]), ("kept__0", "UINT8", [-1])]
    write_model(repository / "masked", Masked(), inputs, outputs, unguarded)
    write_model(repository / "mistyped", Gradient(), [X], [("y__0", "INT64", [-1])], unguarded)
    with running_triton(repository, extra_args=["--model-control-mode=explicit", "--load-model=*"]) as server:
        yield server


@pytest.fixture
def client(triton):
    with grpcclient.InferenceServerClient(triton.address) as client:
        yield client


def infer(client, model, output, **arrays):
    inputs = [
        grpcclient.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]
    result = client.infer(model, inputs, outputs=[grpcclient.InferRequestedOutput(output)], client_timeout=60)
    assert [tensor.name for tensor in result.get_response().outputs] == [output]
    return result.as_numpy(output)


def test_autograd_fails_under_inference_mode_and_works_without_it(client):
    x = np.float32([1, 3])
    with pytest.raises(InferenceServerException, match="does not require grad"):
        infer(client, "guarded", "y__0", x=x)
    assert infer(client, "gradient", "y__0", x=x).tolist() == [2, 6]


def test_torchscript_binds_by_index_and_stays_under_no_grad(client):
    inputs = {"image__0": np.uint8([7, 9]), "mask__1": np.array([False, True])}
    assert infer(client, "masked", "kept__0", **inputs).tolist() == [0, 9]
    assert infer(client, "masked", "grad_enabled__1", **inputs).tolist() == [False]


@pytest.mark.parametrize(("model", "message"), [("mistyped", "is float32"), ("gradient", "has shape")])
def test_an_output_unlike_its_configuration_is_refused(client, model, message):
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT.*{message}"):
        infer(client, model, "y__0", x=np.float32([1, 2, 3]))


@pytest.mark.parametrize(
    ("name", "model", "inputs", "output", "message"),
    [
        ("freed", LOOKUP, [("table", "FP32", [-1, -1]), ROWS], FOUND, "'table' has dims"),
        ("retyped", LOOKUP, [TABLE, ("rows", "INT32", [-1])], FOUND, "'rows' is TYPE_INT64"),
        ("short", LOOKUP, [TABLE], FOUND, "lacks the model's inputs"),
        ("renamed", LOOKUP, [TABLE, ROWS], Y, "no output 'y__0'"),
        ("misspelt", Gradient(), [("z", "FP32", [-1])], Y, "'z' is neither"),
    ],
    ids=["dims", "type", "missing input", "output name", "argument name"],
)
def test_a_configuration_unlike_its_model_does_not_load(client, repository, name, model, inputs, output, message):
    write_model(repository / name, model, inputs, [output])
    with pytest.raises(InferenceServerException, match=message):
        client.load_model(name)


def test_an_error_in_a_graph_fails_only_its_request(client):
    table = np.float32([[0, 1]])
    with pytest.raises(InferenceServerException, match=r"INTERNAL.*out of data bounds"):
        infer(client, "lookup", "found__0", table=table, rows=np.int64([5]))
    assert infer(client, "lookup", "nonzero__1", table=table, rows=np.int64([0])).tolist() == [[False, True]]


def test_empty_tensors_pass(client):
    assert infer(client, "lookup", "found__0", table=np.float32([[0, 1]]), rows=np.int64([])).shape == (0, 2)
    assert infer(client, "masked", "kept__0", image__0=np.uint8([]), mask__1=np.bool_([])).shape == (0,)


def test_tensors_of_100_mb_pass_both_ways(client):
    image = np.tile(np.arange(100, dtype=np.uint8), 2**20)
    assert np.array_equal(infer(client, "masked", "kept__0", image__0=image, mask__1=np.array([True])), image)


def test_shared_memory_outlives_its_file(client):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(8)
        region = mmap.mmap(file.fileno(), 8)
        client.register_system_shared_memory("region", f"/{Path(file.name).name}", 8)
    with region:
        region.write(np.float32([4, 5]).tobytes())
        x = grpcclient.InferInput("x", [2], "FP32").set_shared_memory("region", 8)
        assert client.infer("gradient", [x]).as_numpy("y__0").tolist() == [8, 10]
        client.unregister_system_shared_memory("region")


def test_metrics_are_served(triton):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(triton.metrics_url) as response:
        assert b'nv_inference_count{model="lookup"' in response.read()
