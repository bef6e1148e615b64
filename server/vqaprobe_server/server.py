"""Putting the service together, running it, and stopping it without losing a call."""

import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from vqaprobe_core.bundle import Bundle
from vqaprobe_core.bundle_hash import require_whole
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_core.operating_settings import OperatingSettings
from vqaprobe_core.settings import ServerSettings
from vqaprobe_core.store import ImageStore
from vqaprobe_core.tagging import load_tagger
from vqaprobe_server.access import Teams, tls_credentials
from vqaprobe_server.admission import Admission
from vqaprobe_server.backends import open_backend
from vqaprobe_server.bundle_watch import BundleWatch
from vqaprobe_server.calls import Calls
from vqaprobe_server.catalog import Catalog
from vqaprobe_server.gate import SERVICE, Gate
from vqaprobe_server.images import ImageResolver
from vqaprobe_server.info import Describer
from vqaprobe_server.intake import Intake
from vqaprobe_server.limits import LIMITS
from vqaprobe_server.metrics import Metrics
from vqaprobe_server.readiness import Readiness
from vqaprobe_server.served_model import ServedModel
from vqaprobe_server.service import ProbeService
from vqaprobe_server.tile_runner import Shared
from vqaprobe_server.turns import Turns
from vqaprobe_server.workers import Workers, default_workers

_log = logging.getLogger(__name__)

_THREADS = 4 * LIMITS.calls  # made as needed; the spare ones let health and refusals answer at once
_READINESS_SECONDS = 0.5
_OPTIONS = [
    ("grpc.max_receive_message_length", LIMITS.message_bytes),
    ("grpc.so_reuseport", 0),  # or a second server would silently take half of the calls
    # Calls that Python has yet to see. Past these, gRPC drops them as CANCELLED, without a hint.
    ("grpc.server.max_pending_requests", 10_000),
    ("grpc.server.max_pending_requests_hard_limit", 20_000),
    ("grpc.max_connection_age_ms", 300_000),  # clients then look the name up again, and find new replicas
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),  # clients ping to notice a lost node
    ("grpc.keepalive_time_ms", 60_000),  # and a lost client's calls must not hold their places
]

Images = Sequence[ImageStore | PhotoFolder]


@dataclass(frozen=True)
class RunningServer:
    address: str
    backend: str
    models: list[str]  # at the start
    metrics: Metrics
    unready: Callable[[], str | None]


@contextmanager
def serving(
    bundles: Sequence[Bundle],
    images: Images,
    settings: ServerSettings,
    address: str,
    lazy: bool = False,
    operating: OperatingSettings = OperatingSettings(),  # noqa: B008  # it is frozen
    folders: Sequence[Path] = (),
) -> Iterator[RunningServer]:
    """`address` is HOST:PORT, where port 0 picks a free one, or unix:PATH. `folders` hold further bundles."""
    _require_distinct_names(bundles)
    teams, credentials = Teams(operating.tokens), tls_credentials(operating)
    tagger, metrics, resolver = load_tagger(settings.tagger), Metrics(), ImageResolver(images)
    limits = replace(LIMITS, queued_pairs=operating.queued_pairs, queue_seconds=operating.queue_seconds)
    with ExitStack() as stack:
        backend = open_backend(settings.triton, settings.device, lazy)
        stack.callback(backend.close)
        shared = Shared(backend, Turns(backend.queues), metrics, settings.tile_pairs, tagger.name)
        catalog = Catalog(lambda bundle: ServedModel(bundle, shared), backend, metrics)
        stack.callback(catalog.close)
        watch = BundleWatch(bundles, folders, catalog, metrics)
        for bundle in () if lazy else bundles:  # one command would not repay reading every file
            require_whole(bundle)
        _load(bundles, watch, catalog, images)
        readiness = Readiness(catalog, metrics)
        readiness.check()
        stack.enter_context(_repeating(_READINESS_SECONDS, readiness.check))
        if operating.reload_seconds:
            stack.enter_context(_repeating(operating.reload_seconds, watch.poll, catalog.free_unused))
            stack.enter_context(_repeating(operating.reload_seconds, teams.reload))

        count = (
            default_workers(model.device for model in catalog.current())
            if settings.workers is None
            else settings.workers
        )
        workers = Workers(count, tagger, settings.tagger)
        stack.callback(workers.close)
        admission = Admission(limits)
        metrics.backlog_seconds.set_function(admission.backlog_seconds)
        gate, intake = Gate(teams, admission, metrics), Intake(catalog, admission, Calls(resolver, workers, metrics))
        service = ProbeService(gate, intake, Describer(catalog, resolver, backend, tagger.name, limits))
        pool = ThreadPoolExecutor(_THREADS, "calls")
        stack.callback(pool.shutdown, wait=False)
        server = grpc.server(pool, [service.handler()], [gate], _OPTIONS, maximum_concurrent_rpcs=_THREADS)
        health_pb2_grpc.add_HealthServicer_to_server(readiness.health, server)
        reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        bound = _listen(server, address, credentials)
        stack.callback(_drain, server, service, readiness, operating)
        names = [model.name for model in catalog.current()]
        yield RunningServer(bound, backend.name, names, metrics, readiness.reason)


@contextmanager
def serving_privately(bundle: Bundle, images: Images, settings: ServerSettings) -> Iterator[RunningServer]:
    """The same service, on a socket that only this user can reach."""
    # Its one client has nobody to make room for, and no other server to turn to.
    operating = OperatingSettings(queue_seconds=float("inf"), reload_seconds=0)
    with (
        tempfile.TemporaryDirectory(prefix="vqaprobe-") as folder,
        serving([bundle], images, settings, f"unix:{Path(folder) / 's'}", True, operating) as server,
    ):
        yield server


def _require_distinct_names(bundles: Sequence[Bundle]) -> None:
    paths: dict[str, Path] = {}
    for bundle in bundles:
        if bundle.name in paths:
            raise VqaProbeError(f"{paths[bundle.name]} and {bundle.path} would both be served as {bundle.name!r}")
        paths[bundle.name] = bundle.path


def _load(bundles: Sequence[Bundle], watch: BundleWatch, catalog: Catalog, images: Images) -> None:
    """A bad bundle in a folder stops the server only if there is no other."""
    for bundle in bundles:
        catalog.add(bundle)
    watch.poll()
    if not (models := catalog.current()) and watch.refused:
        raise VqaProbeError(next(iter(watch.refused.values())))
    for store in images:
        if isinstance(store, ImageStore):
            mismatches = [store.mismatch(model.name, model.manifest.extractor) for model in models]
            if mismatches and all(mismatches):
                raise VqaProbeError(mismatches[0])


def _listen(server: grpc.Server, address: str, credentials: grpc.ServerCredentials | None) -> str:
    try:
        port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    except RuntimeError:
        raise VqaProbeError(f"cannot listen on {address}: it is taken, or not of this machine") from None
    server.start()
    return address if address.startswith("unix:") else f"{address.rpartition(':')[0]}:{port}"


def _drain(server: grpc.Server, service: ProbeService, readiness: Readiness, operating: OperatingSettings) -> None:
    readiness.stop()
    try:
        time.sleep(operating.drain_delay)  # while load balancers notice
        stopped = server.stop(operating.drain_seconds)
        if not stopped.wait(operating.drain_seconds / 2):
            service.end_streams()
            stopped.wait()
    finally:
        server.stop(None)  # at a second signal


@contextmanager
def _repeating(seconds: float, *steps: Callable[[], None]) -> Iterator[None]:
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds):
            try:
                for step in steps:
                    step()
            except Exception:
                _log.exception("upkeep failed")

    thread = threading.Thread(target=repeat, name="upkeep", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
