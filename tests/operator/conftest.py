import pytest

from tests.operator.night import run_night
from tests.support.host import Host


@pytest.fixture(scope="session")
def night(tmp_path_factory, tools):
    """A machine on which the night's batch has come to rest. Tests only read from it."""
    machine = Host(tmp_path_factory.mktemp("night"), tools)
    try:
        run_night(machine, expect=20)
        yield machine
    finally:
        machine.close()
