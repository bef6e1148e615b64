"""The service and Prometheus in processes of their own, for benchmarks and tests."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from prometheus_client.parser import text_string_to_metric_families

from vqaprobe import Client
from vqaprobe_core.bundle import REPOSITORY

T = TypeVar("T")

VQAPROBE = (sys.executable, "-m", "vqaprobe_cli")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:  # held together, so that they differ
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def eventually(check: Callable[[], T], seconds: float = 120) -> T:
    """The first true result. A refused connection counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := check():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"{check} was still false after {seconds} s")


def fetch(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as reply:
        return str(reply.read().decode())


@contextmanager
def running(command: Sequence[object], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float  # resident, at the peak


def measured(*words: object) -> Cost:
    """Runs a `vqaprobe` command, which must succeed."""
    # A process starts with its parent's peak memory, so a small one stands between.
    report = "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"
    between = f"import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); {report}"
    start = time.perf_counter()
    ended = subprocess.run([sys.executable, "-c", between, *VQAPROBE, *map(str, words)], capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(ended.stderr)
    user, system, kilobytes = map(float, ended.stdout.split()[-3:])
    return Cost(time.perf_counter() - start, user + system, kilobytes / 1e6)


def children_of(pid: int) -> list[int]:
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # it has just ended
            children += [int(status.parent.name)] * (f"PPid:\t{pid}\n" in status.read_text())
    return children


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def own_megabytes(pid: int) -> float:
    """Without the pages of memory-mapped files, which the kernel can take back."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) / 1000


@dataclass(frozen=True)
class Service:
    address: str
    metrics_address: str
    process: "subprocess.Popen[str]"
    log: Path

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(fetch(f"http://{self.metrics_address}/metrics"))
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def running_service(*arguments: object, program: Sequence[str] = VQAPROBE, **options: Any) -> Iterator[Service]:
    """`vqaprobe serve`, on free ports unless the arguments name others."""
    command = [*program, "serve", "--port=0", "--metrics-port=0", *arguments]
    with (
        tempfile.NamedTemporaryFile() as log,
        running(command, stdout=subprocess.PIPE, stderr=log, **options) as process,
    ):
        assert process.stdout
        announced = process.stdout.readline() + process.stdout.readline()
        if not (found := re.search(r" on (\S+), .*\nmetrics on http://(\S+)/", announced)):
            raise RuntimeError(f"the server did not start: {Path(log.name).read_text()}")
        try:
            yield Service(found[1], found[2], process, Path(log.name))
        finally:
            process.terminate()  # so that it gives its shared memory back
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)


@contextmanager
def running_services(
    bundle: Path, options: Sequence[object], device: str, triton: bool
) -> Iterator[dict[str, Service]]:
    """By backend. The Triton is the tests' own."""
    with ExitStack() as stack:
        backends = {"embedded": ["--device", device]}
        if triton:
            from tests.real_triton.server import running_triton

            backends["Triton"] = ["--triton", stack.enter_context(running_triton(bundle / REPOSITORY)).address]
        yield {name: stack.enter_context(running_service(bundle, *options, *on)) for name, on in backends.items()}


@contextmanager
def running_backends(bundle: Path, options: Sequence[object], device: str, triton: bool) -> Iterator[dict[str, Client]]:
    """A client of each of `running_services`."""
    with running_services(bundle, options, device, triton) as services, ExitStack() as stack:
        yield {name: stack.enter_context(Client(service.address)) for name, service in services.items()}


@dataclass(frozen=True)
class Prometheus:
    address: str

    def get(self, path: str, **parameters: object) -> Any:
        return json.loads(fetch(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def values(self, query: str) -> list[float]:
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]


@contextmanager
def running_prometheus(service: Service, rules: Sequence[Path] = ()) -> Iterator[Prometheus]:
    """Scrapes every second, as the job "vqaprobe". It is given once it has a first sample."""
    job = {"job_name": "vqaprobe", "static_configs": [{"targets": [service.metrics_address]}]}
    every_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    prometheus = Prometheus(f"127.0.0.1:{free_ports(1)[0]}")
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "prometheus.yml"
        config.write_text(
            json.dumps({"global": every_second, "scrape_configs": [job], "rule_files": rules}, default=str)
        )
        options = [f"--config.file={config}", f"--storage.tsdb.path={folder}/data"]
        with running(["prometheus", *options, f"--web.listen-address={prometheus.address}"], stderr=subprocess.DEVNULL):
            eventually(lambda: prometheus.values("vqaprobe_ready"))
            yield prometheus
