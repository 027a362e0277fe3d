import pytest
from ansible_runs import run_scenario

ROLE = {"hosts": "localhost", "gather_facts": False, "roles": ["flexstart.gcp.foundation"]}


@pytest.mark.matrix
def test_the_scenario_lays_a_foundation_and_removes_it(cloud, tmp_path):
    cloud.reset(empty=True)
    run_scenario("foundation", tmp_path)
    assert cloud.count("networks.insert") == cloud.count("buckets.setIamPolicy") == 1
    assert not any(cloud.resources().values())


def test_without_its_lists_the_role_makes_no_call(cloud, playbook):
    check = {
        "ansible.builtin.assert": {"that": ["foundation_result.networks == []", "foundation_result is not changed"]}
    }
    blank = {"foundation_networks": None, "gke_tpu_pools": [{"name": "wren"}]}
    run = playbook([{**ROLE, "vars": blank, "tasks": [check]}])
    assert run.rc == 0 and not cloud.calls, run.output


@pytest.mark.matrix
def test_a_wait_shows_progress(cloud, playbook):
    cloud.configure(compute_operation_seconds=6)
    options = {"name": "ml", "region": "us-central1", "cidr": "10.0.0.0/18", "timeout": "5s"}
    run = playbook(
        [{"hosts": "localhost", "gather_facts": False, "tasks": [{"flexstart.gcp.compute_network": options}]}]
    )
    assert "network ml: creating the network ml" in run.output and "Run again to carry on" in " ".join(
        run.output.split()
    )
