"""Overload, fairness, deadlines and slow readers, with the backend held still so that nothing turns on speed."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from benchmarks.processes import eventually
from tests.serving import BLUE, COLOUR, RED, metric, request, serve, write_tokens
from vqaprobe import Client, ImageId, Item, OverloadedError
from vqaprobe_proto.probe_pb2_grpc import VqaProbeStub
from vqaprobe_server.backends.embedded import EmbeddedBackend

SIXTY = [Item(COLOUR, ImageId(image)) for image in range(60)]


class HeldBackend:
    """Tiles of more than eight pairs wait for `release`."""

    def __init__(self, monkeypatch):
        self.tiles, self.pair_seconds, self._released = [], 0, threading.Event()
        self.release, run = self._released.set, EmbeddedBackend.run

        def held_run(backend, bundle, graph, inputs, *rest):
            if graph == "project":
                return run(backend, bundle, graph, inputs, *rest)
            self.tiles.append(pairs := len(inputs["pair_cell"]))
            assert pairs <= 8 or self._released.wait(60)
            time.sleep(pairs * self.pair_seconds)
            return run(backend, bundle, graph, inputs, *rest)

        monkeypatch.setattr(EmbeddedBackend, "run", held_run)


@pytest.fixture
def backend(monkeypatch, shapes):
    return HeldBackend(monkeypatch)


@pytest.fixture
def connect(shapes, backend):
    @contextmanager
    def server_and_stub(options=(), **operating):
        with ExitStack() as stack:
            server = stack.enter_context(serve(shapes, **operating))
            stack.callback(backend.release)
            yield server, VqaProbeStub(stack.enter_context(grpc.insecure_channel(server.address, options)))

    return server_and_stub


def queue(server, stub, message, token=None, timeout=60):
    """Returns the call's future once the server has its pairs."""
    before, metadata = metric(server, "stage_seconds_count", stage="expand"), [("authorization", f"Bearer {token}")]
    future = stub.Probe.future(message, timeout, metadata)
    eventually(lambda: future.done() or metric(server, "stage_seconds_count", stage="expand") > before)
    return future


def test_overload_is_refused_at_once_with_a_hint_and_the_client_backs_off(connect, backend):
    with connect(queued_pairs=100) as (server, stub), Client(server.address) as client, ThreadPoolExecutor() as pool:
        assert client.info().limits.queued_pairs == 100
        accepted = [queue(server, stub, request(60)) for _ in range(2)]
        refused = stub.Probe.future(request(60)).exception()
        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "120 queued pairs, and its limit is 100" in refused.details()
        assert int(dict(refused.trailing_metadata())["grpc-retry-pushback-ms"]) >= 100
        with Client(server.address, timeout=0.5) as hasty, pytest.raises(OverloadedError, match="queued pairs"):
            list(hasty.probe_many("shapes", SIXTY))
        refusals = metric(server, "requests_total", code="RESOURCE_EXHAUSTED")
        assert refusals <= 1 + 5  # the hint is at least 0.1 s
        patient = pool.submit(list, client.probe_many("shapes", SIXTY))
        eventually(lambda: metric(server, "requests_total", code="RESOURCE_EXHAUSTED") > refusals)
        backend.release()
        assert [result.answer for result in patient.result()] == ["red", "green", "blue", "yellow"] * 15
        assert [len(call.result().item) for call in accepted] == [60, 60]
        assert metric(server, "backlog_seconds") == 0


def test_a_full_queue_keeps_out_neither_a_single_question_nor_another_team(connect, backend, tmp_path):
    with connect(queued_pairs=100, tokens=write_tokens(tmp_path)) as (server, stub):
        red = [queue(server, stub, request(60), RED) for _ in range(3)]
        blue = [queue(server, stub, request(30), BLUE) for _ in range(3)]
        with Client(server.address, 30, token=RED) as client:
            assert client.probe("shapes", COLOUR, ImageId(1)).answer == "green"
        assert not red[0].done()
        backend.release()
        assert [call.code().name for call in red + blue] == ["OK", "OK", "RESOURCE_EXHAUSTED"] * 2


def test_work_whose_deadline_passed_or_whose_caller_left_never_runs(connect, backend):
    with connect() as (server, stub):
        running = queue(server, stub, request(10, bulk=True))
        eventually(lambda: backend.tiles)
        # The first of these is already laid out as a tile, and waits only for its turn.
        late, left = queue(server, stub, request(20, bulk=True), timeout=1), queue(server, stub, request(30, bulk=True))
        left.cancel()
        assert late.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        eventually(lambda: metric(server, "requests_total") == 2)
        assert metric(server, "requests_total", code="DEADLINE_EXCEEDED") == 1
        assert metric(server, "queued_pairs") == 0
        backend.release()
        assert running.result().item and stub.Probe(request(40)).item
    assert backend.tiles == [10, 40]


def test_a_call_that_could_not_meet_its_deadline_is_refused_instead(connect, backend):
    backend.pair_seconds = 0.05
    with connect(queue_seconds=1000) as (server, stub):
        stub.Probe(request(2, bulk=True))
        waiting = queue(server, stub, request(60))
        assert metric(server, "backlog_seconds") >= 3
        assert "queue seconds" in stub.Probe.future(request(60), timeout=5).details()
        backend.pair_seconds = 0
        backend.release()
        assert waiting.result().item


def test_a_stream_waits_for_its_own_requests_instead_of_being_refused(connect, backend):
    with connect(queued_pairs=10) as (server, stub):
        replies = stub.ProbeStream(iter([request(60), request(50), request(40)]))
        eventually(lambda: backend.tiles)
        time.sleep(0.1)
        assert metric(server, "items_total") == 60
        backend.release()
        assert [len(reply.item) for reply in replies] == [60, 50, 40]


def test_a_slow_reader_holds_a_few_requests_and_leaves_nothing_behind(connect, backend):
    backend.release()
    with connect([("grpc.http2.bdp_probe", 0)]) as (server, stub):  # or the client's own buffer would grow
        replies = stub.ProbeStream(itertools.repeat(request(1000, probes=["partial"], top_k=7)))
        eventually(lambda: metric(server, "items_total") >= 3000)
        taken = 0
        while taken < (taken := metric(server, "items_total") / 1000) < 20:
            time.sleep(0.4)
        assert taken <= 5
        assert [len(next(replies).item) for _ in range(8)] == [12_000] * 8
        replies.cancel()
        eventually(lambda: not any(thread.name == "stream" for thread in threading.enumerate()))
        eventually(lambda: metric(server, "requests_total", method="ProbeStream", code="CANCELLED"))
        assert metric(server, "backlog_seconds") == 0


@pytest.mark.parametrize("queues", [True, False], ids=["as Triton", "embedded"])
def test_bulk_tiles_are_short_only_while_a_question_may_wait_behind_them(connect, backend, monkeypatch, queues):
    monkeypatch.setattr(EmbeddedBackend, "queues", queues)
    backend.pair_seconds, bulk = 0.001, request(30, probes=["partial"], bulk=True)
    backend.release()
    with connect() as (_, stub):
        replies = [stub.Probe(message) for message in (bulk, request(), bulk)]
    assert replies[0].answer == replies[2].answer
    assert backend.tiles == [180, 1, *([60] * 3 if queues else [180])]


def test_stopping_answers_what_a_stream_has_started_and_then_ends_it(shapes, backend):
    finished = threading.Event()

    def requests():
        yield request(60)
        finished.wait(60)

    with ExitStack() as stack:
        stack.callback(finished.set)
        with serve(shapes, drain_seconds=3) as server:
            replies = VqaProbeStub(stack.enter_context(grpc.insecure_channel(server.address))).ProbeStream(requests())
            eventually(lambda: backend.tiles)
            threading.Thread(target=lambda: eventually(server.unready) and backend.release()).start()
        assert len(next(replies).item) == 60
        with pytest.raises(grpc.RpcError, match="send the unanswered requests again"):
            next(replies)
