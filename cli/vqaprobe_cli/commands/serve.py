"""serve bundles over gRPC, with health, reflection and Prometheus metrics"""

import argparse
import ipaddress
import socket
import time
from contextlib import suppress
from pathlib import Path

from vqaprobe_cli.options import DEFAULT, add_service, settings_from, within
from vqaprobe_cli.printing import say, show
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.settings import ServerSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "bundles", metavar="BUNDLE", type=Path, nargs="+", help="each is served under its folder's name"
    )
    about = "an image store or a folder of photographs that requests may name by id; can be repeated"
    parser.add_argument("--images", metavar="STORE|DIR", type=Path, action="append", default=[], help=about)
    parser.add_argument("--host", metavar="H", default="127.0.0.1", help="for gRPC and the metrics" + DEFAULT)
    port, about = within(int, 0, 65535), "; 0 picks a free one" + DEFAULT
    parser.add_argument("--port", metavar="N", type=port, default=50051, help="the gRPC port" + about)
    parser.add_argument("--metrics-port", metavar="N", type=port, default=9464, help="the metrics' port" + about)
    about = "accept that anyone who can reach a --host other than loopback may call the service"
    parser.add_argument("--allow-unauthenticated", action="store_true", help=about)
    add_service(parser)


def run(arguments: argparse.Namespace) -> int:
    from vqaprobe_core.bundle import Bundle
    from vqaprobe_core.store import open_images
    from vqaprobe_server.server import exposing_metrics, serving

    host = arguments.host.strip("[]")
    if not arguments.allow_unauthenticated and not _is_loopback(host):
        raise VqaProbeError(f"the service has no authentication, so --host {host} needs --allow-unauthenticated")
    url_host = f"[{host}]" if ":" in host else host
    bundles, images = list(map(Bundle, arguments.bundles)), list(map(open_images, arguments.images))
    with (
        serving(bundles, images, settings_from(arguments, ServerSettings), f"{url_host}:{arguments.port}") as server,
        exposing_metrics(server.metrics, host, arguments.metrics_port) as metrics_port,
        suppress(KeyboardInterrupt),
    ):
        models = ", ".join(bundle.name for bundle in bundles)
        show(f"serving {models} on {server.address}, backend {server.backend}")
        show(f"metrics on http://{url_host}:{metrics_port}/metrics")
        # In short waits, since a signal that lands on another thread does not end a long one.
        while True:
            time.sleep(0.2)
    say("stopped")
    return 0


def _is_loopback(host: str) -> bool:
    try:
        return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in socket.getaddrinfo(host, None))
    except socket.gaierror:
        raise VqaProbeError(f"--host {host} is not an address or a known name") from None
