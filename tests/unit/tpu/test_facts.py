import socket
import threading

import pytest
from tpu_hosts import ID, NAME, POD_TYPE, TOPOLOGY, TYPE, environment, metadata, tpu_env

from ansible_collections.flexstart.gcp.plugins.module_utils._tpu.host_facts import Sources, host_facts


def facts(env=None, attributes=None):
    return host_facts(Sources(env or {}, lambda: attributes or {}))[0]


def test_a_7x_head_from_the_metadata_server(cloud, run_module):
    cloud.set_host("127.0.0.1", attributes=metadata())
    cloud.fail("metadata.get", 503)
    result = run_module("tpu_facts", {"timeout": 30}, check=True, env={"http_proxy": "http://127.0.0.1:9"})
    assert not result["changed"]
    assert result["ansible_facts"]["tpu"] == {
        "present": True,
        "slice_name": "wren",
        "worker_id": 0,
        "is_head": True,
        "tpu_type": "tpu7x-16",
        "topology": "2x2x2",
        "chips": 8,
        "chips_per_host": 4,
        "hosts": 2,
        "ray_labels": {NAME: "wren", ID: "0", TOPOLOGY: "2x2x2", POD_TYPE: "v7x-16", TYPE: "TPU-V7X"},
        "ray_resources": {"wren": 1, "TPU-v7x-16-head": 1},
        "metadata_silent": False,
    }


def test_a_full_environment_needs_no_metadata(cloud, run_module):
    tpu = run_module("tpu_facts", {}, env=environment(worker=1))["ansible_facts"]["tpu"]
    assert (tpu["is_head"], tpu["ray_resources"], cloud.auth_calls) == (False, {"wren": 1}, [])


def test_each_variable_beats_metadata_on_its_own_and_a_blank_one_does_not():
    found = facts({"TPU_WORKER_ID": " 01\n", "TPU_NAME": " "}, metadata())
    assert (found["slice_name"], found["ray_labels"][ID]) == ("wren", "1")


@pytest.mark.parametrize("prefix", ["", "TPU_"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_tpu_env_alone_is_enough_in_both_spellings(prefix, line_end):
    found = facts(attributes={"tpu-env": tpu_env("v6e-16", "4x4", 3, prefix).replace("\n", line_end)})
    assert found["ray_labels"] == {ID: "3", TOPOLOGY: "4x4", POD_TYPE: "v6e-16", TYPE: "TPU-V6E"}


@pytest.mark.parametrize(
    ("tpu_type", "topology", "bounds", "worker", "hosts"),
    [
        ("v4-8", "2x2x1", "", 0, 1),
        ("v5p-256", "", "", 0, 32),
        ("v5litepod-1", "1x1", "", 0, 1),
        ("v6e-16", "4x4", "1,1,1", 0, 4),
        ("v6e-8", "2x4", "2,4,1", 0, 1),
        ("v6e-8", "2x4", "2,2,1", 0, 2),
        ("v6e-8", "2x4", "", 0, 1),
        ("v6e-8", "2x4", "", 1, 2),
        ("v3-32", "", "", 0, 4),
        ("tpu9z-64", "4x4x2", "2,2,2", 0, 4),
        ("tpu9z-64", "", "", 0, None),
        ("v4-0", "", "", 0, None),
    ],
)
def test_hosts_of_a_slice(tpu_type, topology, bounds, worker, hosts):
    assert facts(attributes=metadata(tpu_type, topology, worker, bounds=bounds))["hosts"] == hosts


@pytest.mark.parametrize(
    ("env", "attributes"),
    [({}, {}), ({"TPU_NAME": "wren"}, {}), ({}, {"accelerator-type": "nvidia-l4", "instance-id": "gpu-box"})],
)
def test_no_tpu_no_labels(env, attributes):
    found, warnings = host_facts(Sources(env, lambda: attributes))
    assert (found["present"], found["ray_labels"], found["ray_resources"], warnings) == (False, {}, {}, [])
    assert found.keys() == facts(environment()).keys()


def test_an_invalid_value_is_named_and_does_not_fall_through_to_metadata():
    found, warnings = host_facts(Sources({"TPU_WORKER_ID": "first"}, metadata))
    assert ID not in found["ray_labels"]
    assert warnings == ["The TPU worker id 'first' is not valid, so its Ray label is left out."]


@pytest.mark.timeout(20)
@pytest.mark.parametrize("trouble", ["closed", "mute", "lookup", "nonsense"])
def test_a_silent_metadata_server_is_no_failure(run_module, monkeypatch, trouble):
    released = threading.Event()
    if trouble == "lookup":
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_args: released.wait() and [])
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if trouble == "mute":
            server.listen()
        port = "port" if trouble == "nonsense" else server.getsockname()[1]
        result = run_module("tpu_facts", {}, env={"GCE_METADATA_HOST": f"127.0.0.1:{port}"})
    released.set()
    tpu = result["ansible_facts"]["tpu"]
    assert (result["failed"], tpu["ray_labels"], tpu["metadata_silent"]) == (False, {}, True)


def test_half_an_answer_counts_as_none(cloud, run_module):
    cloud.set_host("127.0.0.1", attributes=metadata())
    cloud.drop("metadata.get", about="agent-worker-number")
    tpu = run_module("tpu_facts", {})["ansible_facts"]["tpu"]
    assert (tpu["ray_labels"], tpu["metadata_silent"]) == ({}, True)
