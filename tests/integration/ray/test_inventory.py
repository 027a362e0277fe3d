import json

import pytest
from ansible_runs import ROOT, run_command
from secret_samples import TOKEN, shows

STRICT = {"ANSIBLE_INVENTORY_UNPARSED_FAILED": "1"}


@pytest.fixture
def inventory(cloud, tmp_path):
    endpoints = [
        {"ipAddress": "192.0.2.20", "accessConfig": {"externalIp": "198.51.100.20"}},
        {"ipAddress": "192.0.2.21"},
    ]
    labels = {"ray": "true", "team": "vision"}
    cloud.add_tpu_vm("wren-1", "v6e-8", "2x4", [], zone="us-east5-b", labels=labels, networkEndpoints=endpoints)
    cloud.add_tpu_vm("finch", "v4-8", "2x2x1", ["192.0.2.30"], zone="us-east5-b")

    def run(*args, **config):
        (tmp_path / "my.tpu_vms.yml").write_text(json.dumps({"plugin": "flexstart.gcp.tpu_vms", **config}))
        return run_command("ansible-inventory", "--list", "-i", tmp_path / "my.tpu_vms.yml", *args, env=STRICT)

    return run


def parsed(run):
    assert run.rc == 0, run.output
    found = json.loads(run.output, object_hook=lambda value: value.get("__ansible_unsafe", value))
    return {name: group["hosts"] for name, group in found.items() if "hosts" in group}, found["_meta"]["hostvars"]


def test_groups_variables_and_constructed_options(cloud, inventory):
    groups, hosts = parsed(
        inventory(
            access_token="{{ lookup('env', 'GCP_ACCESS_TOKEN') }}",
            address="external",
            strict=True,
            compose={"rank": "tpu_worker_id + 1"},
            groups={"second": "rank == 2"},
            keyed_groups=[{"key": "tpu_labels", "prefix": "label"}],
        )
    )
    finch, wren = ["finch-w-0"], ["wren-1-w-0", "wren-1-w-1"]
    assert groups == {
        **dict.fromkeys(["tpu_vms", "tpu_zone_us_east5_b"], finch + wren),
        **dict.fromkeys(["tpu_slice_wren_1", "tpu_type_v6e_8", "label_ray_true", "label_team_vision"], wren),
        **dict.fromkeys(["tpu_slice_finch", "tpu_type_v4_8"], finch),
        "second": ["wren-1-w-1"],
    }
    assert [hosts[name]["ansible_host"] for name in wren] == ["198.51.100.20", "192.0.2.21"]
    assert (hosts["wren-1-w-1"]["tpu_head_ip"], hosts["wren-1-w-1"]["tpu_topology"]) == ("192.0.2.20", "2x4")
    assert cloud.writes == []


def test_the_cache_serves_any_query_but_not_other_zones(cloud, inventory, tmp_path):
    cache = {"cache": True, "cache_plugin": "jsonfile", "cache_connection": str(tmp_path / "cache")}

    def hosts_and_calls(*args, **config):
        return len(parsed(inventory(*args, **cache, **config))[1]), len(cloud.calls)

    assert hosts_and_calls() == (3, 1)
    assert hosts_and_calls(query="[?tpu_type=='v4-8']") == (1, 1)
    assert hosts_and_calls("--flush-cache")[1] > 1
    assert hosts_and_calls(zones=["us-west4-a"])[0] == 0
    assert not any(cloud.token in file.read_text() for file in (tmp_path / "cache").iterdir())


def test_a_misspelt_option_is_refused(cloud, inventory):
    run = inventory(zone="us-east5-b")
    assert (run.rc, cloud.calls) == (1, [])
    assert "Did you mean zones?" in " ".join(run.output.split())


def test_the_example_passes_the_checks_of_site_yml(inventory, playbook):
    play = {"hosts": "ray_tpu", "gather_facts": False}
    tasks = [
        {"import_role": {"name": "flexstart.gcp.ray_tpu", "tasks_from": "validate"}},
        {"assert": {"that": ["ray_tpu_head_address == '192.0.2.20'", "ansible_play_hosts | length == 2"]}},
    ]
    run = playbook([{**play, "tasks": tasks}], "-i", ROOT / "examples/ray-tpu-vm", env=STRICT)
    assert (run.rc, run.count("ok")) == (0, 4), run.output


@pytest.mark.parametrize("option", ["project", "service_account_file", "query", "address", "groups"])
def test_a_token_in_the_wrong_option_is_not_shown(inventory, option):
    run = inventory("-vvv", **{option: f"{TOKEN}!"})
    assert run.rc != 0 and option in run.output
    assert not shows(TOKEN, run.output), run.output
