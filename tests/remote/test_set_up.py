"""What --on and goalctl worker refuse, and what they leave alone."""

import subprocess
import sys

import pytest

from goald.errors import Invalid
from goald.remote.transit import without_credentials
from tests.support.repos import git
from tests.support.temporal import free_port


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://me:token@example.org/a.git", "https://example.org/a.git"),
        ("https://token@example.org/a@b.git", "https://example.org/a@b.git"),
        ("ssh://git:secret@example.org:22/a.git", "ssh://git@example.org:22/a.git"),
        ("git@example.org:a.git", "git@example.org:a.git"),
        ("/srv/a@b.git", "/srv/a@b.git"),
    ],
)
def test_a_remotes_credentials_are_not_sent(url, sent):
    assert without_credentials(url) == sent


@pytest.mark.parametrize(
    ("variables", "refused"),
    [
        ({"GOALD_TEMPORAL": "localhost:7233"}, None),
        ({"GOALD_TEMPORAL": "[::1]:7233"}, None),
        ({"TEMPORAL_ADDRESS": "127.0.0.1:7233"}, None),
        ({"GOALD_TEMPORAL": "temporal.invalid:7233"}, "no-tls"),
        ({"GOALD_TEMPORAL": "localhost.invalid:7233"}, "no-tls"),
        ({"GOALD_TEMPORAL": "temporal.invalid:7233", "TEMPORAL_TLS": "false"}, None),
        ({"GOALD_TEMPORAL": "temporal.invalid:7233", "TEMPORAL_TLS": "true"}, None),
        ({"GOALD_TEMPORAL": "temporal.invalid:7233", "TEMPORAL_API_KEY": "dummy"}, None),
        ({"GOALD_TEMPORAL": "http://localhost:7233"}, "bad-temporal"),
        ({"GOALD_TEMPORAL": "localhost"}, "bad-temporal"),
        ({}, "no-server"),
    ],
)
def test_a_server_off_loopback_needs_tls_or_an_explicit_no(variables, refused, tmp_path, monkeypatch):
    """Nothing is connected to."""
    pytest.importorskip("temporalio")
    from goald.remote.server import find_server

    monkeypatch.setattr(
        "os.environ", {"XDG_CONFIG_HOME": str(tmp_path), "TEMPORAL_CONFIG_FILE": str(tmp_path / "none")}
    )
    if refused:
        with pytest.raises(Invalid) as caught:
            find_server(variables)
        assert caught.value.code == refused
    else:
        wants_tls = variables.get("TEMPORAL_TLS") == "true" or "TEMPORAL_API_KEY" in variables
        assert bool(find_server(variables).profile.to_client_connect_config().get("tls")) == wants_tls


def test_without_the_extra_local_work_loads_none_of_it_and_a_worker_is_refused():
    script = """if True:
        import sys
        sys.modules["temporalio"] = None
        import goald.daemon.main, goald.daemon.effects.rounds, goald.daemon.effects.verification
        import goald.daemon.waves.effects, goald.daemon.methods.starting
        assert not [name for name in sys.modules if name.startswith("goald.remote")]
        from goald.cli.main import main
        sys.argv = ["goalctl", "worker", "--queue", "q"]
        main()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, "goald[temporal]" in done.stderr) == (2, True), done.stderr


@pytest.mark.slow
def test_what_could_not_work_is_refused_before_anything_is_recorded(fleet):
    host = fleet.host
    project = host.repo()

    def refusal(queue=fleet.queue, until="false", **env):
        return host.json("run", "fix", "--until", until, "--agent-cmd", "true", "--on", queue, env=env, expect=2)[
            "error"
        ]

    assert "git remote add origin" in refusal()["hint"]
    git(project, "remote", "add", "origin", "../origin.git")
    assert refusal()["code"] == "no-remote"
    git(host.root, "init", "--quiet", "--bare", "origin.git")
    assert refusal(queue="a/b")["code"] == "bad-queue"
    assert refusal(GOALD_TEMPORAL=f"127.0.0.1:{free_port()}")["code"] == "no-server"
    assert refusal(TEMPORAL_TLS="true")["code"] == "no-server"  # It does not fall back to plain text.
    assert "nowhere" in refusal(TEMPORAL_NAMESPACE="nowhere")["message"]
    assert refusal(until=f"grep fixed {project}/value.txt")["code"] == "absolute-check"
    assert host.json("status")["goals"] == []
