import pytest

pytest.register_assert_rewrite("tests.support.host")

from tests.support.host import Host, link_tools  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the slow tests and those with real agent CLIs")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--all"):
        return
    extra = [item for item in items if item.get_closest_marker("slow") or item.get_closest_marker("real_agent")]
    config.hook.pytest_deselected(items=extra)
    items[:] = [item for item in items if item not in extra]


@pytest.fixture(autouse=True)
def _no_git_settings_from_the_machine(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    return link_tools(tmp_path_factory.mktemp("tools") / "bin")


@pytest.fixture
def host(tmp_path, tools):
    machine = Host(tmp_path, tools)
    yield machine
    machine.close()
