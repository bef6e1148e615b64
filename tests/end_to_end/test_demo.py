import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_a_built_wheel_and_learns_to_look(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True, capture_output=True)
    installed = tmp_path / "installed"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", installed, *tmp_path.glob("*.whl")]
    subprocess.run(install, check=True, capture_output=True)
    assert len(list(installed.glob("*/__init__.py"))) == 6

    # Ahead of the editable install, so that a file which the wheel lacks is missed.
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installed)}, "text": True}
    result = subprocess.run([installed / "bin" / "vqaprobe", "demo"], capture_output=True, **options)
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "vqaprobe-demo" / "audit" / "report.json").read_text())
    assert report["questions"] == 9673
    assert report["accuracy"] >= 95
    assert report["cross-image"]["form"] == "repeated"
    assert (tmp_path / "vqaprobe-demo" / "audit" / "report.html").stat().st_size > 10_000
