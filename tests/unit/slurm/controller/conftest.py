import pytest
from planned_controller import Controller


@pytest.fixture
def controller(tmp_path):
    return Controller(tmp_path)
