"""The product in processes of its own, with a real Prometheus and a real browser."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.workload import server_process
from tests.samples import write_json
from vqaprobe import Client, ImageId

ROOT = Path(__file__).parents[2]
TORCH_AND_ALL = ("torch", "transformers", "onnx", "onnxruntime", "safetensors", "easy_vqa")


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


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


def test_prometheus_scrapes_a_running_server(shapes, tmp_path):
    prometheus = program("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as free:
        web = f"127.0.0.1:{free.getsockname()[1]}"
    with server_process(shapes.bundle, "--images", shapes.photos) as (address, metrics_url), Client(address) as client:
        assert address.startswith("127.0.0.1:") and metrics_url.startswith("http://127.0.0.1:")
        assert client.probe("shapes", "What colour is the box?", ImageId(3), ["partial"]).answer == "yellow"
        job = {
            "job_name": "vqaprobe",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [metrics_url.split("/")[2]]}],
        }
        config = write_json(tmp_path / "prometheus.yml", {"scrape_configs": [job]})
        options = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={web}"]
        with subprocess.Popen([prometheus, *options], stderr=subprocess.DEVNULL) as scraper:
            try:
                series = []
                for _ in range(240):
                    with (
                        suppress(OSError),
                        urllib.request.urlopen(f"http://{web}/api/v1/query?query=vqaprobe_variants_total") as reply,
                    ):
                        if series := json.load(reply)["data"]["result"]:
                            break
                    time.sleep(0.25)
            finally:
                scraper.terminate()
    assert [(entry["metric"]["model"], entry["value"][1]) for entry in series] == [("shapes", "12")]


def test_the_report_opens_in_a_browser_and_text_stays_text(run, shapes, tmp_path):
    browser, hostile = program("chromium"), "<script>document.title='run'</script><h1>Is it?"
    rows = [{"question_id": i, "image_id": i, "question": hostile} for i in range(30)]
    rows.append({"question_id": "<h1>", "image_id": "<h1>", "question": "Why?"})
    data = ["--questions", write_json(tmp_path / "q.json", rows), "--images", shapes.store]
    assert run("audit", shapes.bundle, *data, "-o", tmp_path / "out")[0] == 3
    options = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    options += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    url = (tmp_path / "out" / "report.html").as_uri()
    page = subprocess.run([browser, *options, url], capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>Audit of shapes</title>" in page
    assert "&lt;script&gt;" in page and "<script" not in page and page.count("<h1>") == 1
    assert [source[:18] for source in re.findall(r'src="([^"]*)"', page)] == ["data:image/svg+xml"] * 3


def test_the_documented_client_examples_run(shapes, tmp_path):
    shutil.copytree(shapes.bundle, tmp_path / "updn")
    shutil.copytree(shapes.store, tmp_path / "store")
    shutil.copy(shapes.questions, tmp_path)
    shutil.copy(shapes.annotations, tmp_path)
    shutil.copy(shapes.photo(0), tmp_path / "kitchen.jpg")
    pages = (ROOT / "README.md").read_text() + (ROOT / "docs" / "client.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    assert len(examples) >= 4
    with server_process(tmp_path / "updn", "--images", shapes.store) as (address, _):
        for example in examples:
            code = example.replace("localhost:50051", address)
            result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
            assert (result.returncode, result.stderr) == (0, "") and result.stdout


def test_the_benchmark_runs_and_its_answers_agree(shapes):
    sizes = ["--sample=30", "--careful-sample=12", "--naive-sample=6", "--runs=1", "--hidden=32"]
    command = [sys.executable, "-m", "benchmarks.battery", "--questions", shapes.questions, *sizes]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "| vqaprobe, embedded | 30 |" in output and " of 228 answers differ" in output
