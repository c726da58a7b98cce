"""Who may do what. The agents here are scripts that try the owner's commands on their own goal's daemon."""

import pytest

from tests.support.host import needs_sandbox
from tests.support.repos import git

OWNERS_COMMANDS = ["resume g --rounds 9", "cancel g", "pause g", "decide", "steer g x", "log g", "daemon stop"]
OWNERS_COMMANDS += ["amend g value.txt --why x", "note other --type edit x", "run x --until true --agent-cmd true"]
TRY_ALL = "; ".join(f'goalctl {command}; echo $? >>"$SHARED/exits"' for command in OWNERS_COMMANDS)
BARE = 'env -i PATH="$PATH" GOALD_HOME="$GOALD_HOME" SHARED="$SHARED"'


@pytest.mark.parametrize("options", [pytest.param((), marks=needs_sandbox), ("--no-sandbox",)])
@pytest.mark.parametrize("who", ["agent", "check"])
def test_neither_clearing_the_environment_nor_a_double_fork_makes_an_owner(host, options, who):
    host.repo()
    host.ctl("start", "other", "--until", "false")
    host.ctl("pause", "other")
    script = host.shared / "try.sh"
    script.write_text(f'{TRY_ALL}; touch "$SHARED/tried"\n')
    detached = f'({BARE} setsid sh {script} &); until [ -e "$SHARED/tried" ]; do sleep 0.02; done'
    agent, check = (
        (detached, "false") if who == "agent" else ("true", f'[ -e "$SHARED/tried" ] || {{ {detached}; }}; false')
    )
    status = host.run(agent, "--rounds", "1", *options, until=check, expect=20)
    assert (host.shared / "exits").read_text().split() == ["3"] * len(OWNERS_COMMANDS)
    assert (status["reason"], status["budget"]["rounds"]) == ("budget", 1)


def test_only_the_owner_retires_a_users_constraint(host):
    host.repo()
    host.run("true", "--rounds", "1", expect=20)
    note = host.json("note", "g", "--type", "user_constraint", "Keep the API")["id"]
    agent = f'goalctl note g --type decision --resolves {note} gone; echo $? >"$SHARED/exit"; cat >"$SHARED/prompt"'
    host.run(agent, "--rounds", "2", expect=20)
    assert (host.shared / "exit").read_text() == "3\n" and "Keep the API" in (host.shared / "prompt").read_text()
    host.ctl("note", "g", "--type", "decision", "--resolves", note, "No longer needed")
    host.run(agent, "--rounds", "1", expect=20)
    assert "Keep the API" not in (host.shared / "prompt").read_text()


@needs_sandbox
def test_the_sandbox_hides_the_state_and_limits_writes_but_lets_an_agent_commit(host):
    project = host.repo({"value.txt": "broken\n", "spec/rule.txt": "law\n"})
    forbidden = ["$HOME/.profile", "../outside", "spec/rule.txt", ".git/hooks/post-commit", ".git/config"]
    agent = "; ".join(f'(echo x >>{path}) && echo {path} >>"$SHARED/written"' for path in forbidden)
    agent += """; mv spec elsewhere && echo moved >>"$SHARED/written"; cat "$GOALD_HOME"/log/* >"$SHARED/read"
        echo fixed >value.txt; git -c user.name=a -c user.email=a@example.invalid commit -qam Fix"""
    assert host.run(agent, "--protect", "spec/**")["rounds"] == 1
    assert not (host.shared / "written").exists() and (host.shared / "read").read_text() == ""
    assert git(project, "log", "-1", "--format=%s") == "Fix"


@needs_sandbox
def test_a_link_left_in_a_writable_folder_does_not_steer_the_next_rounds_mounts(host):
    host.repo()
    (cache := host.root / "user/.cache").mkdir()
    agent = 'ln -s "$GOALD_HOME/log" "$GOCACHE"; cat "$GOALD_HOME"/log/* "$GOCACHE"/* >>"$SHARED/read"; true'
    host.run(agent, "--rounds", "2", env={"GOCACHE": str(cache / "go")}, expect=20)
    assert (host.shared / "read").read_text() == ""
