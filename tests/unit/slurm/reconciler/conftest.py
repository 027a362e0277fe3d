import pytest
from scripted_controller import Controller

from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.client import RetryPolicy
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.reconciler import admin, step


@pytest.fixture
def controller(cloud, tmp_path, monkeypatch):
    monkeypatch.setattr(step, "RETRY", RetryPolicy(0.001, 0.005, step.RETRY.max_faults))
    monkeypatch.setattr(admin, "_POLL_SECONDS", 0.01)
    return Controller(tmp_path, cloud)
