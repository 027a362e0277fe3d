import pytest
from ansible_runs import ROOT, run_command

# gke_tpu needs no hosts, so tests/integration/gke runs it.
SCENARIOS = sorted({folder.name for folder in ROOT.glob("extensions/molecule/*/")} - {"gke_tpu"})


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(scenario):
    run = run_command(ROOT / "tests/sandbox/sandbox", "molecule", scenario)
    assert run.rc == 0, run.output
    assert "idempotence" in run.output
