"""The product in processes of its own, with a real Prometheus and a real browser."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial

from benchmarks.processes import running_service
from tests.programs import ROOT
from tests.real_triton.server import unavailable_reason

TORCH_AND_ALL = ("torch", "transformers", "onnx", "onnxruntime", "safetensors", "easy_vqa")


def run_without(libraries, *words):
    code = f"import sys; sys.modules.update(dict.fromkeys({libraries!r})); import vqaprobe_cli.__main__"
    return subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True, timeout=120)


def test_help_needs_no_heavy_library():
    result = run_without(("numpy", "grpc", "matplotlib", *TORCH_AND_ALL), "--help")
    assert result.returncode == 0 and "audit" in result.stdout


def test_a_missing_extra_is_named(shapes, tmp_path):
    bare = (*TORCH_AND_ALL, "grpc_health", "prometheus_client", "tritonclient")
    for libraries, extra, words in [
        (bare, "all", ["train", "updn", *shapes.data, "-o", tmp_path / "model"]),
        (bare, "server", ["serve", shapes.bundle, "--triton=127.0.0.1:1"]),
        (TORCH_AND_ALL, "all", ["serve", shapes.bundle]),
    ]:
        result = run_without(libraries, *words)
        assert result.returncode == 1
        assert re.fullmatch(rf"error: .* install vqaprobe with the \[{extra}\] extra\n", result.stderr)


def test_photographs_and_sensitivities_go_through_triton_without_torch(shapes, triton):
    words = ["What colour is the box?", shapes.photo(1), "--probes=pos-drop,sensitivity", "--json"]
    result = run_without(TORCH_AND_ALL, "ask", shapes.bundle, *words, "--triton", triton.address)
    assert result.stderr == ""
    assert json.loads(result.stdout)["images"][0]["sensitivity"][0]["answer"] == "green"


def test_the_documented_client_examples_run(shapes, tmp_path):
    shutil.copytree(shapes.bundle, tmp_path / "updn")
    shutil.copytree(shapes.store, tmp_path / "store")
    shutil.copy(shapes.questions, tmp_path)
    shutil.copy(shapes.annotations, tmp_path)
    shutil.copy(shapes.photo(0), tmp_path / "kitchen.jpg")
    pages = "".join((ROOT / page).read_text() for page in ("README.md", "docs/client.md", "docs/self-critical.md"))
    examples = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    assert len(examples) >= 4
    with running_service(tmp_path / "updn", "--images", shapes.store) as service:
        for example in examples:
            code = example.replace("localhost:50051", service.address)
            result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
            assert (result.returncode, result.stderr) == (0, "") and result.stdout


# Every import outside the standard library that these do not cover fails, in the server and its workers too.
_ONLY_A_FEW = """
import sys
from importlib.metadata import packages_distributions

torch_needs = "torch torchgen functorch sympy mpmath networkx jinja2 markupsafe fsspec filelock typing_extensions"
ours = "numpy grpc google msgspec safetensors prometheus_client grpc_health grpc_reflection textblob tqdm"
others = set(packages_distributions()) - {*torch_needs.split(), *ours.split()} - sys.stdlib_module_names
sys.modules.update((name, None) for name in others if not name.startswith(("vqaprobe", "benchmarks", "_")))
"""


def test_the_gpu_command_needs_only_a_few_packages(shapes, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_ONLY_A_FEW)
    python = partial(subprocess.run, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True)
    assert b"ModuleNotFoundError" in python([sys.executable, "-c", "import PIL"]).stderr
    sizes = ["--sample=60", "--careful-sample=12", "--naive-sample=6", "--runs=1", "--hidden=16"]
    options = ["--questions", shapes.questions, "--device=cpu", "--architectures", "updn", *sizes]
    result = python([sys.executable, "-m", "benchmarks.gpu", *options], text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("agrees on cpu") == 2 and result.stdout.count(": 0 of 228 answers differ") == 3


def test_the_benchmark_runs_and_its_answers_agree(shapes):
    triton = [] if unavailable_reason() else ["--triton"]
    sizes = ["--sample=30", "--careful-sample=12", "--naive-sample=6", "--runs=1", "--hidden=32"]
    command = [sys.executable, "-m", "benchmarks.battery", "--questions", shapes.questions, *sizes, *triton]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "| vqaprobe, embedded | 30 |" in output and " of 228 answers differ" in output
    assert ("against plain Triton" in output) == bool(triton)
