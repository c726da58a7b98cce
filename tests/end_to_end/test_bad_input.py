"""Each mistake gets one clear message with the next step, and nothing is lost."""

import pytest

from tests.support.contracts import write_contract

RUN = ("run", "fix it", "--until", "false", "--agent-cmd", "true")


def test_mistakes_on_the_command_line_start_nothing(host):
    host.repo()
    mistakes = [
        ((*RUN, "--round", "3"), "Did you mean --rounds?"),
        ((*RUN, "--max-rounds=3"), "--max-rounds"),
        ((*RUN, "--rounds", "0"), "above zero"),
        ((*RUN, "--wall", "soon"), "not a duration"),
        ((*RUN, "--agent", "claude"), "not allowed with"),
        ((*RUN, "--cost", "5"), "reports no cost"),
        ((*RUN, "--id", "../x"), "cannot be an id"),
        ((*RUN, "--writable", "nowhere"), "does not exist"),
        ((*RUN, "--until", " "), "is empty"),
        (("run", "fix it", "--agent-cmd", "true"), "--until"),
        (("run", "fix it", "--until", "false"), "No agent CLI"),
        (("run", "fix it", "--until", "false", "--agent", "claud"), "claude"),
        (("run", "fix it", "--until", "false", "--agent", "codex"), "not on the PATH"),
        (("run", "fix it", "--until", "false", "--agent-cmd", "./no-such-agent --flag"), "no-such-agent"),
        (("run", "caf\udce9", "--until", "false", "--agent-cmd", "true"), "UTF-8"),
        (("run", "goall.yaml", "--until", "false", "--agent-cmd", "true"), "no contract file"),
        (("stauts",), "Did you mean status?"),
        (("status", "nothing"), "no goal"),
    ]
    for arguments, expected in mistakes:
        assert expected in host.ctl(*arguments, expect=2).stderr, arguments
    assert host.json("status")["goals"] == []


def test_a_folder_outside_git_is_refused(host):
    assert "git init" in host.ctl(*RUN, expect=2).stderr


def test_a_check_that_cannot_run_refuses_the_start_and_frees_the_id(host):
    host.repo()
    agent = 'touch "$SHARED/ran"'
    error = host.run(agent, until="no-such-tool -q", expect=2)["error"]
    assert "no-such-tool" in error["message"]
    assert not (host.shared / "ran").exists()
    assert host.run("echo fixed >value.txt")["status"] == "done"


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        ("echo '{\"status\": ' >$GOALD_HANDOFF", "truncated"),
        ('echo \'{"status": "finished"}\' >$GOALD_HANDOFF', "finished"),
        ("head -c 50000000 /dev/zero >$GOALD_HANDOFF", "larger than the limit"),
        ("mkfifo $GOALD_HANDOFF", "not a regular file"),
        ("ln -s /etc/passwd $GOALD_HANDOFF", "symbolic link"),
    ],
)
def test_a_bad_handoff_is_named_to_the_next_round_and_the_work_still_counts(host, write, complaint):
    host.repo()
    agent = f'cat >"$SHARED/prompt"; [ $GOALD_ROUND = 1 ] || echo fixed >value.txt; {write}'
    status = host.run(agent)
    assert status["rounds"] == 2 and complaint in status["notices"][0]
    assert complaint in (host.shared / "prompt").read_text()


def test_broken_settings_are_named(host):
    host.repo()
    host.settings('agnet = "claude"\n')
    assert "agnet" in host.ctl(*RUN, expect=2).stderr


def test_a_wave_file_given_as_a_goal_names_the_right_command(host):
    host.repo({"plan.md": "# Wave 1\n\n## Agent A1: Parser\n"})
    assert "goalctl wave run" in host.ctl("run", "plan.md", "--agent-cmd", "true", expect=2).stderr


def test_a_long_contract_shows_what_fails_and_counts_the_rest(host):
    host.repo()
    paths = ["value.txt"] * 44 + ["missing.txt"]
    criteria = [
        {"id": f"C{number}", "statement": f"File {number} exists", "check": {"kind": "file", "path": path}}
        for number, path in enumerate(paths, 1)
    ]
    shown = host.ctl("start", write_contract(host.root, criteria)).stdout
    assert "criteria  fail    C45" in shown
    assert "and 5 more (5 pass)" in shown


def test_a_check_typed_in_a_subfolder_never_proves_another_file_of_that_name(host):
    project = host.repo({"value.txt": "fixed\n", "web/value.txt": "broken\n", "docs/a.md": ""})
    start = ("start", "fix it", "--until", "grep -q fixed value.txt")
    refusal = host.ctl(*start, cwd=project / "web", expect=2).stderr
    assert "--until 'cd web && grep -q fixed value.txt'" in refusal
    assert host.run("echo fixed >web/value.txt", until="cd web && grep -q fixed value.txt", cwd=project / "web")[
        "rounds"
    ]
    assert f"run in {project}" in host.ctl(*start, cwd=project / "docs").stderr
