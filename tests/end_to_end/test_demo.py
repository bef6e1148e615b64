import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_from_a_built_wheel_and_learns_to_look(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    # Ahead of the editable install, so that a file which the wheel lacks is missed.
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "installed")}, "text": True}
    assert len(list((tmp_path / "installed").glob("*/__init__.py"))) == 6

    result = subprocess.run([sys.executable, "-m", "vqaprobe_cli", "demo"], capture_output=True, **options)
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "vqaprobe-demo" / "audit" / "report.json").read_text())
    assert report["questions"] == 9673
    assert report["accuracy"] >= 95
    assert report["cross-image"]["form"] == "repeated"
    assert (tmp_path / "vqaprobe-demo" / "audit" / "report.html").stat().st_size > 10_000
