"""Installs the real `tritonserver` binary into build/triton: python -m tests.real_triton.install"""

import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2] / "build" / "triton"
TRITON = ROOT / "wheel" / "pytriton" / "tritonserver"
TRITON_LIBRARIES = ROOT / "wheel" / "nvidia_pytriton.libs"
BACKEND_PACKAGES = ROOT / "packages"
RECEIPT = ROOT / "installed.txt"

PYTHON = sysconfig.get_python_version()
SERVER_PIN = "nvidia-pytriton==0.7.0"  # Triton 2.51, with the Python backend alone
BACKEND_PINS = (
    "numpy==1.26.4",  # under NumPy 2 the Python backend returns empty tensors, with no error
    "onnxruntime==1.27.0",  # the version in Triton 2.73, so the same IR and opset limits
)
CONTENTS = " ".join([f"python=={PYTHON}", SERVER_PIN, *BACKEND_PINS])


def libpython_folder() -> Path:
    return Path(sysconfig.get_config_var("LIBDIR"))


def unsupported_reason() -> str | None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the Triton harness needs Linux on x86-64"
    libc, version = platform.libc_ver()
    if libc != "glibc" or tuple(map(int, version.split(".")[:2])) < (2, 35):
        return "Triton's wheel needs glibc 2.35 or later"
    if PYTHON not in ("3.11", "3.12"):
        return f"Triton's wheel needs NumPy 1, which has no build for Python {PYTHON}: use 3.11 or 3.12"
    if not (libpython_folder() / f"libpython{PYTHON}.so.1.0").exists():
        return f"Triton's Python backend needs a shared libpython, and {libpython_folder()} has none"
    return None


def is_installed() -> bool:
    return RECEIPT.exists() and RECEIPT.read_text() == CONTENTS


def install() -> None:
    shutil.rmtree(ROOT, ignore_errors=True)
    _pip_install(ROOT / "wheel", SERVER_PIN)
    _pip_install(BACKEND_PACKAGES, *BACKEND_PINS)
    stub = TRITON / "python_backend_stubs" / PYTHON / "triton_python_backend_stub"
    shutil.copy(stub, TRITON / "backends" / "python")
    RECEIPT.write_text(CONTENTS)  # last, so that an interrupted install starts again


def _pip_install(target: Path, *pins: str) -> None:
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--target={target}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *pins], check=True)


def main() -> None:
    if reason := unsupported_reason():
        print(f"Not installing Triton: {reason}.")
        return
    if not is_installed():
        install()
    print(f"Triton is installed in {ROOT}.")


if __name__ == "__main__":
    main()
