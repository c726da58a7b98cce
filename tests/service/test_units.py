"""The units, as they are shipped and as they are installed. No systemd is running."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
UNITS = ("goald.service", "goald.socket", "goald@.service")
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def verify(unit, runtime):
    scope = [] if "@" in unit.name else ["--user"]
    env = {"PATH": os.environ["PATH"], "HOME": str(runtime), "XDG_RUNTIME_DIR": str(runtime)}
    command = ["systemd-analyze", *scope, "verify", "--recursive-errors=no", unit]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def installed(host):
    return host.root / "user/.config/systemd/user"


@needs_systemd
@pytest.mark.parametrize("name", UNITS)
def test_shipped_unit_verifies_and_a_misspelt_one_would_not(name, tmp_path):
    folder = shutil.copytree(CHECKOUT / "systemd", tmp_path / "units")
    assert (done := verify(folder / name, tmp_path)).returncode == 0, done.stderr
    (folder / name).write_text((folder / name).read_text().replace("Description=", "Descripton="))
    assert verify(folder / name, tmp_path).returncode != 0


@needs_systemd
@pytest.mark.parametrize("home", ['100% of "it\'s" $HOME\\', "long" * 30])
def test_installed_units_verify_whatever_the_path(host, home):
    env = {"GOALD_HOME": str(host.root / home)}
    host.ctl("install", "systemd", env=env)
    for name in UNITS[:2]:
        assert (done := verify(installed(host) / name, host.root)).returncode == 0, done.stderr
        assert "goald." not in done.stderr


def test_install_is_repeatable_and_uninstall_takes_it_back(host):
    planned = host.json("install", "systemd", "--dry-run")["files"]
    assert len(planned) == 4 and not installed(host).exists()
    for _ in range(2):
        assert "linger" in host.ctl("install", "systemd").stdout.lower()
    assert all(Path(path).is_file() for path in planned)
    service = (installed(host) / "goald.service").read_text()
    assert f" GOALD_HOME={host.home}\n" in service
    (program,) = (line.split("=")[1].split()[0] for line in service.splitlines() if line.startswith("ExecStart="))
    assert Path(program).parent == Path(sys.executable).parent

    assert host.json("daemon", "start")["running"]  # By itself, since no systemd answers.
    assert host.json("uninstall", "systemd")["files"] == planned
    assert not any(map(os.path.lexists, planned))


def test_a_unit_of_the_users_own_is_left_alone(host):
    installed(host).mkdir(parents=True)
    (installed(host) / "goald.service").write_text("[Service]\n")
    for command in ("install", "uninstall"):
        assert "did not write" in host.ctl(command, "systemd", expect=3).stderr
    assert (installed(host) / "goald.service").read_text() == "[Service]\n"
