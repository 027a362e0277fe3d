import pytest
from ansible_runs import ROOT, run_command

WITHOUT_HOSTS = {"foundation", "gke", "gke_tpu"}  # tests/integration runs these.
# `site` takes the roles on hosts along their main path.
SINGLE_ROLES = sorted({folder.name for folder in ROOT.glob("extensions/molecule/*/")} - {*WITHOUT_HOSTS, "site"})


@pytest.mark.parametrize("scenario", ["site", *(pytest.param(name, marks=pytest.mark.matrix) for name in SINGLE_ROLES)])
def test_scenario(scenario):
    run = run_command(ROOT / "tests/sandbox/sandbox", "molecule", scenario)
    assert run.rc == 0, run.output
    assert "idempotence" in run.output
