from ansible_runs import ROOT, run_command


def run_scenario(name, tmp_path):
    env = {"MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path), "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    config = ROOT / ".config/molecule/config.yml"
    run = run_command("molecule", "--base-config", config, "test", "--scenario-name", name, env=env)
    assert run.rc == 0, run.output


def test_the_scenario_walks_a_cluster_through_its_life(cloud, tmp_path):
    run_scenario("gke", tmp_path)
    assert [call.name for call in cloud.writes] == ["clusters.create", "clusters.setResourceLabels", "clusters.delete"]


def test_the_scenario_walks_a_pool_through_its_life(cloud, tmp_path):
    run_scenario("gke_tpu", tmp_path)
    assert [call.name for call in cloud.writes] == [
        "resourcePolicies.insert",
        "nodePools.create",
        "nodePools.update",
        "resourcePolicies.insert",
        "nodePools.delete",
        "nodePools.create",
        "nodePools.delete",
    ]
