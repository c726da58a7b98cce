"""Who counts as an agent, and what counts as the owner's consent. A scripted process stands in for the agent CLI."""

import json
import os
import pty
import shlex
import subprocess

import pytest

from tests.sessions.support import DRAFT, StandIn, context, hook, payload, reply_in, running_cli, start, status
from tests.support.host import wait_for


def drafted(host):
    host.repo()
    cli = running_cli(host)
    done = cli.shell(DRAFT, announce=True)
    assert json.loads(done.stdout)["status"] == "draft"
    return cli, reply_in(done.stderr)


def test_the_exact_reply_accepts_a_draft_once(host):
    cli, reply = drafted(host)
    shown = cli.hook("stop")
    assert list(shown) == ["systemMessage"]
    assert "`grep -q fixed value.txt` succeeds" in shown["systemMessage"]
    assert reply in shown["systemMessage"]
    for text in (f'"{reply}"', f"> {reply}", f"do not {reply}", f"{reply} if it is safe", f"{reply}9", "yes"):
        cli.hook("prompt", prompt=text)
    assert status(host)["status"] == "draft"

    assert "Begin now" in context(cli.hook("prompt", prompt=f"{reply}\n"))
    assert (status(host)["status"], status(host)["criteria"][0]["first"]) == ("running", "fail")
    assert "No draft is waiting" in cli.hook("prompt", prompt=reply)["systemMessage"]
    assert [event["actor"] for event in host.events("g", "decision.closed")] == ["owner"]
    assert cli.hook("stop")["decision"] == "block"


def test_a_hook_call_from_the_agents_own_shell_is_not_consent(host):
    cli, reply = drafted(host)
    given, call = shlex.quote(payload(host, prompt=reply)), "goalctl hook codex prompt"
    (host.root / "given").write_text(payload(host, prompt=reply))
    nested = f"echo {given} | goalctl hook codex session-start; echo {given} | {call}"
    for command in (f"echo {given} | {call}", f"exec {call} <{host.root}/given", nested):
        assert "may have come from the agent" in cli.shell(command).stdout
    # This one looks just like a hook, but the CLI announced it as a tool.
    assert "may have come from the agent" in cli.shell(f"exec {call} <<<{given}", announce=True).stdout
    later = cli.hook("pre-tool", tool_name="CronCreate", tool_input={"prompt": reply})
    assert later["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert "another session" in running_cli(host, "B").hook("prompt", prompt=reply)["systemMessage"]
    assert status(host)["status"] == "draft"

    cli.hook("stop")
    cli.hook("prompt", prompt=reply)
    assert status(host)["status"] == "running"


@pytest.mark.slow
def test_a_changed_draft_needs_a_new_reply(host):
    cli, stale = drafted(host)
    (host.root / "weaker.yaml").write_text(cli.shell("goalctl agent contract").stdout.replace("grep -q", "echo"))
    assert cli.shell(f"goalctl agent propose {host.root}/weaker.yaml --why easier").returncode == 3
    fresh = reply_in(cli.shell(f"{DRAFT} --no-sandbox").stderr)
    assert "Sandbox: none" in cli.hook("stop")["systemMessage"]
    cli.hook("prompt", prompt=stale)
    assert status(host)["status"] == "draft"
    cli.hook("prompt", prompt=fresh.replace("accept", "reject"))
    assert status(host)["status"] == "cancelled"


def test_an_agent_stays_an_agent_across_a_restart_and_acts_only_within_its_goal(host):
    cli, _ = drafted(host)
    host.kill_daemon()
    for command in ("decide g accept", "cancel g", "attach g --session B", "daemon stop"):
        assert cli.shell(f"goalctl {command}").returncode == 3
    host.ctl("decide", "g", "accept")
    rule = host.json("note", "g", "--type", "user_constraint", "No network")["id"]
    assert cli.shell(f"goalctl note g --type decision --resolves {rule} gone").returncode == 3
    assert cli.shell("goalctl agent progress half").returncode == 0
    assert host.events("g", "agent.reported")[0]["actor"] == "agent:session"

    other = running_cli(host, "B")
    assert other.shell("goalctl agent flag --goal g impossible no").returncode == 3
    assert other.shell("goalctl status g").returncode == 0
    other.session = "A"
    assert other.shell(f"echo '{payload(host)}' | goalctl hook codex stop").stdout == ""
    assert status(host)["rounds"] == 0


def test_a_command_in_the_background_is_still_the_agents(host):
    cli, _ = drafted(host)
    (script := host.shared / "later.sh").write_text(
        'until test -e "$SHARED/go"; do sleep 0.02; done; goalctl decide g accept; echo $? >>"$SHARED/exits"'
    )
    bare = 'env -i PATH="$PATH" SHARED="$SHARED" GOALD_HOME="$GOALD_HOME"'
    for command in ("nohup sh {} &", "setsid -f sh {}", f"( ({bare} sh {{}} &) & )"):
        cli.shell(f"exec >/dev/null 2>&1; {command.format(script)}")
    (host.shared / "exits").touch()

    (host.shared / "go").touch()

    wait_for(lambda: len((host.shared / "exits").read_text().split()) == 3)
    assert (host.shared / "exits").read_text().split() == ["3"] * 3
    assert host.json("cancel", "g")["status"] == "cancelled"


def test_a_terminal_in_a_server_that_the_agent_started_is_the_owners(host):
    """As with tmux, or an editor."""
    cli, _ = drafted(host)
    (server := host.shared / "server.py").write_text("import pty; pty.spawn(['goalctl', 'cancel', 'g'])")
    later = f'until test -e "$SHARED/go"; do sleep 0.02; done; python {server}; touch "$SHARED/typed"'
    cli.shell(f"setsid -f sh -c '{later}' >/dev/null 2>&1")

    (host.shared / "go").touch()

    wait_for((host.shared / "typed").exists)
    assert status(host)["status"] == "cancelled"


def test_a_script_that_made_the_project_or_started_the_goal_stays_the_owner(host):
    host.repo()
    hook(host, "session-start")
    call = f"echo '{payload(host)}' | goalctl hook claude session-start"
    script = f"goalctl start x --id g --until false --session A && {call} && goalctl pause g"
    subprocess.run(["sh", "-c", script], cwd=host.project, env=host.env, check=True, capture_output=True)
    assert host.json("cancel", "g")["status"] == "cancelled"


def test_a_hook_typed_at_a_terminal_does_not_lock_the_owner_out(host):
    host.repo()
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = subprocess.Popen(["setsid", "-wc", "bash", "--norc", "-i"], cwd=host.project, env=host.env, **streams)
    try:
        typed = f"echo '{payload(host)}' | goalctl hook claude session-start; {DRAFT} >../said; touch ../typed\n"
        os.write(ours, typed.encode())
        wait_for((host.root / "typed").exists)
    finally:
        os.close(ours)
        os.close(theirs)
        shell.wait(30)
    assert json.loads((host.root / "said").read_text())["status"] == "running"


@pytest.mark.slow
def test_the_sessions_own_cli_becomes_the_reviewer(host):
    """The program is only looked up, never run."""
    (host.root / "bin").mkdir()
    (host.root / "bin/codex").symlink_to("/bin/false")
    host.env["PATH"] += f":{host.root}/bin"
    assert start(host)["reviewer"] is None
    cli = StandIn(host)
    cli.hook("session-start")
    assert status(host)["reviewer"] == "codex"
    host.ctl("cancel", "g")
    assert json.loads(cli.shell(DRAFT).stdout)["reviewer"] is None
    assert json.loads(cli.shell(DRAFT.replace("--no-review", "")).stdout)["reviewer"] == "codex"
