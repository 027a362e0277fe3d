import time

import pytest
from scripted_controller import BOTH, CREATE, REQUEST, WAITING, ZONE, Controller, job

from ansible_collections.flexstart.gcp.plugins.module_utils._gcp.client import RetryPolicy
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm import cli
from ansible_collections.flexstart.gcp.plugins.module_utils._slurm.reconciler import admin, step


@pytest.fixture
def controller(cloud, tmp_path, monkeypatch):
    monkeypatch.setattr(step, "RETRY", RetryPolicy(0.001, 0.005, step.RETRY.max_faults))
    monkeypatch.setattr(cli, "_JOURNAL_SOCKET", str(tmp_path / "log"))
    monkeypatch.setattr(admin, "_POLL_SECONDS", 0.01)
    return Controller(tmp_path, cloud)


@pytest.fixture
def queued(controller, cloud):
    """Job 1 waits for two VMs."""
    cloud.set_capacity(ZONE, "queued")
    assert controller.step({BOTH: WAITING}, job()) == [CREATE, REQUEST]
    return controller


@pytest.fixture
def booting(controller):
    """Job 1 has two VMs, which have not joined yet."""
    assert controller.step({BOTH: WAITING}, job()) == [CREATE, REQUEST]
    assert controller.vms() == ["a4-0", "a4-1"]
    return controller


@pytest.fixture
def later(monkeypatch):
    """Moves the step's clock on."""

    def move(seconds):
        now = time.time() + seconds
        monkeypatch.setattr(step, "time", type("Clock", (), {"time": staticmethod(lambda: now)}))

    return move
