"""These tests run on the current Slurm and, in `make test-all`, on the oldest that is supported."""

import pytest
from testbed import Sandbox


@pytest.fixture(scope="module", params=["24.11", pytest.param("22.05", marks=pytest.mark.matrix)])
def sandbox(request):
    with Sandbox.temporary("pytest", slurm=request.param) as running:
        yield running
