from ansible_collections.flexstart.gcp.plugins.module_utils._host import progress

WHERE = {"cluster": "sandbox", "location": "us-central1"}


def test_info_reports_nodes_conditions_and_operations(cloud, pool, run_module):
    pool(pools=[{"tpu_type": "tpu7x-16", "slices": 3}, {"name": "lark", "tpu_type": "v6e-4"}])
    cloud.scale_pool("wren-0", 2)
    cloud.break_pool("wren-1", "No capacity.")
    cloud.busy_pool("wren-2", 600)
    cloud.clear_calls()

    result = run_module("gke_tpu_nodepool_info", {**WHERE, "query": "[?idle].name"})
    lark, first, second, third = result["pools"]
    assert (lark["tpu_type"], first["current_nodes"], second["status"]) == ("v6e-4", 2, "ERROR")
    assert (first["running_nodes"], lark["running_nodes"]) == (2, 0)
    assert "No capacity." in second["conditions"]
    assert [operation["type"] for operation in third["operations"]] == ["UPGRADE_NODES"]
    assert result["query_result"] == ["lark", "wren-1"]
    assert len(cloud.calls) == 3 and not cloud.writes

    for name, count in {"wren": 3, "wren-1": 1, "nobody": 0}.items():
        assert len(run_module("gke_tpu_nodepool_info", {**WHERE, "name": name})["pools"]) == count


def test_progress_shows_the_latest_state_of_a_few_unfinished_pools(tmp_path, monkeypatch):
    path = tmp_path / "progress"
    monkeypatch.setenv(progress.PROGRESS_FILE, str(path))
    progress.note("elsewhere", "on a host without the file")
    assert not path.exists()

    path.touch()
    for index in range(8):
        progress.note(f"p{index}", "PENDING")
    progress.note("p0")
    progress.note("p1", "is\nRUNNING")
    report = progress.summary([*path.read_text().splitlines(keepends=True), "half a li"], 95)
    assert (report[0], report[-1]) == ("p1: is RUNNING, 1m35s so far", "and 2 more waiting; 1 done")
