import pytest

from tests.support.temporal import TEMPORAL, Fleet, dev_server


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    pytest.importorskip("temporalio")
    if not TEMPORAL.exists():
        pytest.skip("ops/install-temporal has not been run")
    with dev_server(tmp_path_factory.mktemp("temporal")) as address:
        yield address


@pytest.fixture
def fleet(host, temporal):
    with Fleet(host, temporal) as machines:
        yield machines
