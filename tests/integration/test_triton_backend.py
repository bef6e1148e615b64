import time
from contextlib import suppress

import pytest
from tritonclient.grpc import InferenceServerClient

from tests.real_triton.server import running_triton
from vqaprobe import Client, ImageId, UnavailableError, VqaProbeError
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.settings import ServerSettings
from vqaprobe_core.store import ImageStore
from vqaprobe_server.backends import triton as triton_backend
from vqaprobe_server.server import serving


def served(ragged, address):
    return serving([Bundle(ragged.bundle)], [ImageStore(ragged.store)], ServerSettings(triton=address), "127.0.0.1:0")


def score(client):
    return client.probe("ragged", "Why?", ImageId("r100")).score  # large enough to go through shared memory


def regions(triton):
    with InferenceServerClient(triton.address) as admin:
        return set(admin.get_system_shared_memory_status().regions)


def test_features_go_through_shared_memory_which_is_given_back(triton, ragged, client, monkeypatch):
    in_messages = []
    attach = triton_backend.InferInput.set_data_from_numpy
    monkeypatch.setattr(
        triton_backend.InferInput,
        "set_data_from_numpy",
        lambda t, data: in_messages.append(t.name()) or attach(t, data),
    )
    before = regions(triton)
    with served(ragged, triton.address) as server, Client(server.address) as through_triton:
        assert score(through_triton) == pytest.approx(score(client))
        assert through_triton.info().backend == "triton (shared memory)"
        assert "words" in in_messages and "features" not in in_messages
        assert regions(triton) - before
    assert regions(triton) == before


def test_a_triton_that_cannot_see_our_memory_gets_features_over_grpc(triton, ragged, client, monkeypatch):
    register = InferenceServerClient.register_system_shared_memory
    monkeypatch.setattr(  # as from another host, where the key names nothing
        InferenceServerClient,
        "register_system_shared_memory",
        lambda self, name, key, size, **options: register(self, name, key + "-elsewhere", size, **options),
    )
    with served(ragged, triton.address) as server, Client(server.address) as through_triton:
        assert score(through_triton) == pytest.approx(score(client))
        assert through_triton.info().backend == "triton"


@pytest.mark.usefixtures("triton")
def test_the_service_outlives_a_triton_restart_and_refuses_an_unserved_bundle(ragged):
    with running_triton(ragged.bundle / "triton") as first:
        settings = ServerSettings(triton=first.address)
        with (
            pytest.raises(VqaProbeError, match="does not serve ragged-script-"),
            serving([Bundle(ragged.script_bundle)], [], settings, "127.0.0.1:0"),
        ):
            pass
        with served(ragged, first.address) as server, Client(server.address) as client:
            before = score(client)
            first.process.kill()
            first.process.wait()
            with pytest.raises(UnavailableError, match="Triton"):
                score(client)
            with running_triton(ragged.bundle / "triton", grpc_port=int(first.address.split(":")[1])):
                for _ in range(100):  # gRPC waits up to a second before it reconnects
                    with suppress(UnavailableError):
                        assert score(client) == pytest.approx(before)
                        return
                    time.sleep(0.1)
    pytest.fail("the service never reached the restarted Triton")
