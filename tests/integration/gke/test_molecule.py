import pytest
from ansible_runs import ROOT, run_command


@pytest.mark.matrix
def test_the_scenario_walks_a_pool_through_its_life(cloud, tmp_path):
    env = {"MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path), "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    config = ROOT / ".config/molecule/config.yml"
    run = run_command("molecule", "--base-config", config, "test", "--scenario-name", "gke_tpu", env=env)
    assert run.rc == 0, run.output
    assert [call.name for call in cloud.writes] == [
        "resourcePolicies.insert",
        "nodePools.create",
        "nodePools.update",
        "resourcePolicies.insert",
        "nodePools.create",  # The trial pool.
        "nodePools.delete",
        "nodePools.create",
        "nodePools.delete",  # The trial pool.
        "nodePools.delete",
    ]
