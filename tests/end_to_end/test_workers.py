"""A server with worker processes."""

import os
import signal
from pathlib import Path

import pytest

from benchmarks.processes import children_of, eventually, running_service
from tests.samples import SENTENCES
from vqaprobe import Client, ImageId, Item, LimitError
from vqaprobe_proto import probe_pb2 as wire

PROBES = ["partial", "pos-drop", "random-drop", "unimodal", "cross-image", "grounding", "novelty"]
ITEMS = [
    Item(SENTENCES[n % 8] if n != 5 else " ", ImageId(n // 2), [ImageId(59)], relevant_regions=[0]) for n in range(100)
]


def answers(client):
    tables = client.probe_tables("shapes", ITEMS, PROBES, batch_items=40)
    return [(r.variants, r.neighbours, str(r.error)) for table in tables for r in table.results()]


def workers_of(service):
    return [pid for pid in children_of(service.process.pid) if b"spawn_main" in read(pid, "cmdline")]


def read(pid, name):
    return Path(f"/proc/{pid}/{name}").read_bytes()


def has_ended(pid):
    return not Path(f"/proc/{pid}").exists() or b"zombie" in read(pid, "status")


def test_workers_change_no_reply_are_replaced_and_end_with_the_server(shapes, start_server):
    with Client(start_server().address) as alone:
        expected = answers(alone)
    with (
        running_service(shapes.bundle, "--images", shapes.store, "--workers=2") as service,
        Client(service.address, timeout=60) as client,
    ):
        assert answers(client) == expected
        assert client._transport.replicas.in_flight == 5
        first = workers_of(service)
        assert len(first) == 2
        items = [wire.ProbeItem(question="Why?", other_images=[0] * 4999)] * 40
        request = wire.ProbeRequest(model="shapes", images=[wire.Image(id="0")], items=items, probes=PROBES[3:5])
        with pytest.raises(LimitError, match="200,080 variants"):  # which only expanding shows
            client._transport.reply("Probe", request)

        os.kill(first[1], signal.SIGINT)
        assert answers(client) == expected and workers_of(service) == first
        os.kill(first[0], signal.SIGKILL)
        assert answers(client) == answers(client) == expected
        second = workers_of(service)
        assert second and not set(first) & set(second)
        service.process.kill()
        eventually(lambda: all(map(has_ended, first + second)), 20)
