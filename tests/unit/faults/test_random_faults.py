import pytest
from fault_runs import EDITED, FAULT_RATE, FIRST, faults_met, outcome, run_modules

STAGES = (FIRST, EDITED)


@pytest.mark.matrix
def test_50_runs_under_faults_end_like_a_clean_one_with_nothing_made_twice(cloud):
    clean = [outcome(cloud, run_modules, stage) for stage in STAGES]
    sizes = [[len(found[kind]) for kind in ("pools", "policies", "templates")] for found in clean]
    assert sizes == [[5, 3, 2], [4, 3, 1]]
    assert {count for found in clean for count in found["writes"].values()} == {1}

    met = set()
    for seed in range(50):
        cloud.reset()
        cloud.random_faults(FAULT_RATE, seed)
        for stage, expected in zip(STAGES, clean, strict=True):
            assert outcome(cloud, run_modules, stage) == expected, f"seed {seed}"
        assert faults_met(cloud), f"seed {seed}"
        met |= faults_met(cloud)
    assert met == {0, 429, 500, 502, 503}
