"""Reaching the model that a command names, through a running server or one started for the command."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path

from vqaprobe import Client
from vqaprobe_cli.options import settings_from
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_core.settings import ServerSettings
from vqaprobe_core.store import ImageStore


@contextmanager
def connected(arguments: argparse.Namespace, images: ImageStore | PhotoFolder | None) -> Iterator[tuple[Client, str]]:
    """A client and the model's served name."""
    with ExitStack() as stack:
        if arguments.server:
            for field in fields(ServerSettings):
                if getattr(arguments, field.name) is not None:
                    option = "--" + field.name.replace("_", "-")
                    raise VqaProbeError(f"{option} has no effect with --server: pass it to `vqaprobe serve`")
            address, model = arguments.server, Path(arguments.model).name
        else:
            bundle = Bundle(Path(arguments.model))
            from vqaprobe_server.server import serving_privately

            stores = [images] if isinstance(images, ImageStore) else []  # the client sends photographs itself
            server = stack.enter_context(serving_privately(bundle, stores, settings_from(arguments, ServerSettings)))
            address, model = server.address, bundle.name
        yield stack.enter_context(Client(address)), model
