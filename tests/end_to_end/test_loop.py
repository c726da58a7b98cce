"""The loop, through goalctl, the daemon, keepers and git. Every agent here is a shell script."""

import json
import signal

import pytest

from tests.support.host import CLAIM, wait_for
from tests.support.repos import git

FIX_IN_ROUND_TWO = f'cat >"$SHARED/prompt-$GOALD_ROUND"; [ $GOALD_ROUND = 1 ] || echo fixed >value.txt; {CLAIM}'
FIDGET = "echo $GOALD_ROUND >scratch.txt"
HOLD = 'echo $GOALD_ROUND >>"$SHARED/started"; until [ -e "$SHARED/go" ]; do sleep 0.02; done'


def test_a_false_claim_is_refused_with_the_real_failure_and_the_fix_is_proved(host):
    host.repo()
    status = host.run(FIX_IN_ROUND_TWO, until="cat value.txt; grep -q fixed value.txt")
    assert (status["status"], status["reason"], status["rounds"]) == ("done", None, 2)
    assert [(c["id"], c["first"], c["status"]) for c in status["criteria"]] == [("C1", "fail", "pass")]
    prompt = (host.shared / "prompt-2").read_text()
    assert "scripted claim" in prompt and "| broken" in prompt
    assert status == host.status()
    assert "+fixed" in host.ctl("diff", "g").stdout


def test_the_demo_ends_in_a_proved_goal(host):
    done = host.ctl("demo", "--json")
    assert json.loads(done.stdout)["status"] == "done"
    assert "scripted" in done.stderr and "refused" in done.stderr and "12 != 120" in done.stderr


@pytest.mark.parametrize(
    ("agent", "options", "reason", "rounds"),
    [
        ("echo done", (), "stalled", 3),
        ("cat", (), "stalled", 3),
        ("exit 7", (), "stalled", 3),
        ("echo $((GOALD_ROUND % 2)) >scratch.txt", (), "stalled", 5),
        (FIDGET, (), "stalled", 15),
        (FIDGET, ("--rounds", "2"), "budget", 2),
        (f"{FIDGET}; {CLAIM}", (), "rejections", 3),
        (f'{FIDGET}; echo \'{{"status":"blocked","blocker":"No key"}}\' >$GOALD_HANDOFF', (), "blocked", 2),
        ("goalctl agent flag impossible 'It contradicts itself'", (), "impossible", 1),
        ("true; no-such-agent-anywhere", (), "provider", 0),
    ],
)
def test_each_stop_names_its_reason_and_the_next_command(host, agent, options, reason, rounds):
    host.repo()
    status = host.run(agent, *options, expect=20)
    assert (status["status"], status["reason"], status["rounds"]) == ("needs-decision", reason, rounds)
    assert status["next"][0].startswith("goalctl ")


def test_an_active_handoff_skips_the_checks_but_work_finished_in_the_last_round_counts(host):
    host.repo()
    agent = """echo fixed $GOALD_ROUND >value.txt; echo '{"status": "active"}' >$GOALD_HANDOFF"""
    status = host.run(agent, "--rounds", "2")
    assert (status["status"], status["rounds"]) == ("done", 2)
    assert [e["scope"] for e in host.events("g", "verification.started")] == ["first", "live", "live", "full"]


def test_a_spent_budget_needs_a_top_up(host):
    host.repo()
    host.run(FIX_IN_ROUND_TWO, "--rounds", "1", expect=20)
    assert "--rounds" in host.ctl("resume", "g", expect=3).stderr
    assert host.json("resume", "g", "--rounds", "2")["budget"]["rounds"] == 3
    assert host.json("wait", "g")["rounds"] == 2


def test_the_wall_budget_ends_a_round_and_its_work_still_counts(host):
    host.repo()
    assert host.run("sleep 600", "--wall", "1s", expect=20)["reason"] == "budget"
    assert host.run("echo fixed >value.txt; sleep 600", "--round-timeout", "0.5s", goal_id="h")["rounds"] == 1


def test_ctrl_c_pauses_and_says_how_to_resume(host):
    host.repo()
    flags = ("--id", "g", "--until", "grep -q fixed value.txt", "--writable", host.shared)
    process = host.spawn("run", "fix it", *flags, "--agent-cmd", f"{HOLD}; echo fixed >value.txt")
    wait_for((host.shared / "started").exists)
    process.send_signal(signal.SIGINT)
    assert "goalctl resume g" in process.communicate()[1]
    assert (process.returncode, host.status()["status"], host.status()["rounds"]) == (20, "paused", 0)
    assert not host.keepers()
    (host.shared / "go").touch()
    host.ctl("resume", "g")
    assert host.json("wait", "g")["rounds"] == 1


def test_closing_the_terminal_only_detaches(host):
    host.repo()
    flags = ("--id", "g", "--until", "grep -q fixed value.txt", "--writable", host.shared)
    process = host.spawn("run", "fix it", *flags, "--agent-cmd", f"{HOLD}; echo fixed >value.txt")
    wait_for((host.shared / "started").exists)
    process.send_signal(signal.SIGHUP)
    process.communicate()
    host.ctl("wait", "g", "--timeout", "0", expect=10)
    (host.shared / "go").touch()
    host.ctl("wait", "g")


def test_a_pause_during_verification_holds_across_a_restart(host):
    host.repo()
    check = '[ ! -e scratch.txt ] || { touch "$SHARED/checking"; sleep 600; }; false'
    host.run(FIDGET, "--detach", until=check)
    wait_for((host.shared / "checking").exists)
    assert host.json("pause", "g")["status"] == "paused"
    assert not host.keepers()
    host.kill_daemon()
    assert host.json("wait", "g", expect=20)["status"] == "paused"
    assert len(host.events("g", "attempt.started")) == 1


def test_a_message_sent_in_mid_round_reaches_the_next_prompt_exactly_once(host):
    host.repo()
    host.run(f'cat >"$SHARED/prompt-$GOALD_ROUND"; {HOLD}', "--detach")
    wait_for((host.shared / "started").exists)
    host.ctl("steer", "g", "Look at the tokenizer")
    host.ctl("note", "g", "--type", "user_constraint", "Keep the API")
    (host.shared / "go").touch()
    host.ctl("wait", "g", expect=20)
    prompts = [(host.shared / f"prompt-{number}").read_text() for number in (1, 2, 3)]
    assert [prompt.count("Look at the tokenizer") for prompt in prompts] == [0, 1, 0]
    assert [prompt.count("Keep the API") for prompt in prompts] == [0, 1, 1]


@pytest.mark.parametrize("options", [(), ("--no-sandbox",)])
def test_cancel_leaves_no_process_even_one_that_ignores_sigterm(host, options):
    host.repo()
    stubborn = """(setsid sh -c 'trap "" TERM; exec 9>"$SHARED/lock"; flock 9; touch "$SHARED/up"; sleep 600' &)"""
    host.run(f"{stubborn}; sleep 600", "--detach", *options)
    wait_for((host.shared / "up").exists)
    assert host.json("cancel", "g")["status"] == "cancelled"
    assert host.can_lock(host.shared / "lock")
    host.ctl("wait", "g", expect=40)
    host.ctl("resume", "g", expect=3)


def test_only_one_goal_edits_a_work_tree(host):
    project = host.repo()
    host.run(HOLD, "--detach")
    (project / "deep").mkdir()
    refused = host.run("true", goal_id="other", expect=3, cwd=project / "deep")
    assert refused["error"]["code"] == "tree-busy"
    assert host.run("echo fixed >value.txt", "--worktree", goal_id="other")["branch"] == "goal/other"
    host.ctl("pause", "g")
    host.ctl("start", "third", "--until", "false")
    host.ctl("resume", "g", expect=3)


def test_the_owners_branch_index_and_stash_are_left_alone(host):
    project = host.repo({"value.txt": "broken\n", "staged.txt": "1\n", "dirty.txt": "1\n"})
    (project / "dirty.txt").write_text("stashed\n")
    git(project, "stash")
    (project / "staged.txt").write_text("2\n")
    git(project, "add", "staged.txt")
    (project / "dirty.txt").write_text("2\n")
    before = (git(project, "rev-parse", "HEAD", "stash"), (project / ".git/index").read_bytes())
    host.run("echo fixed >value.txt")
    assert (git(project, "rev-parse", "HEAD", "stash"), (project / ".git/index").read_bytes()) == before
    assert git(project, "diff", "--name-only", "refs/goald/g/start", "refs/goald/g/last") == "value.txt"


def test_the_tree_with_the_most_criteria_green_can_be_recovered(host):
    project = host.repo()
    agent = "if [ $GOALD_ROUND = 1 ]; then echo fixed >value.txt; else echo worse >value.txt; fi"
    host.run(agent, "--until", "false", "--rounds", "2", expect=20)
    assert git(project, "show", "refs/goald/g/best:value.txt") == "fixed"
    assert "+fixed" in host.ctl("diff", "g", "--best").stdout


def test_a_goal_for_the_owners_own_agent_is_proved_by_verify_and_an_edit_makes_a_pass_stale(host):
    project = host.repo()
    host.ctl("start", "fix it", "--id", "g", "--until", "grep -q fixed value.txt", "--until", "test -e other.txt")
    (project / "value.txt").write_text("fixed\n")
    assert [c["status"] for c in host.json("verify", "g", expect=10)["criteria"]] == ["pass", "fail"]
    (project / "other.txt").touch()
    events = host.events()
    assert host.status()["criteria"][0]["status"] == "stale"
    assert host.events() == events
    assert host.json("verify", "g")["status"] == "done"
    (project / "value.txt").write_text("broken again\n")
    host.ctl("verify", "g", expect=10)


def test_running_a_stopped_goal_again_goes_on_with_it(host):
    host.repo()
    arguments = ("run", "Make it pass!", "--until", "grep -q fixed value.txt", "--agent-cmd")
    assert host.json(*arguments, "true", expect=20)["id"] == "make-it-pass"
    status = host.json(*arguments, "echo fixed >value.txt")
    assert (status["id"], status["rounds"]) == ("make-it-pass", 4)


def test_values_from_the_environment_reach_agents_and_checks_but_never_the_log(host):
    host.repo()
    secret = "sk-0123456789abcdef"
    agent = """echo $API_KEY; goalctl note g --type edit "used $API_KEY"; [ $GOALD_ROUND = 1 ] || echo fixed >value.txt
        echo "{\\"status\\": \\"complete\\", \\"summary\\": \\"$API_KEY\\"}" >$GOALD_HANDOFF"""
    host.run(agent, until="echo $API_KEY; grep -q fixed value.txt", env={"API_KEY": secret, "ODD": "\udcff"})
    log = "".join(path.read_text() for path in (host.home / "log").iterdir())
    assert secret not in log and "used $API_KEY" in log
    assert not list((host.home / "private").iterdir())


def test_escape_sequences_from_agents_and_checks_stay_text(host):
    host.repo()
    paint = r"printf '\033]0;owned\007\033[2J'"
    flags = ("--id", "g", "--until", f"{paint}; false", "--agent-cmd", paint, "--rounds", "1")
    outputs = [host.ctl("run", "words \x1b[31m", *flags, expect=20), host.ctl("status", "g"), host.ctl("log", "g")]
    assert all("\x1b" not in done.stdout + done.stderr for done in outputs)


def test_the_prompt_stays_bounded_however_much_is_printed_and_noted(host):
    host.repo()
    host.run('wc -c >>"$SHARED/sizes"; ' + HOLD + "; yes | head -c 3000000", "--detach", until="seq 500000; false")
    with host.client() as client:
        for number in range(200):
            client.note("g", "failure", f"{number} " + "x" * 2000)
    (host.shared / "go").touch()
    host.ctl("wait", "g", expect=20)
    assert max(map(int, (host.shared / "sizes").read_text().split())) < 25_000


def test_the_id_of_a_goal_that_cannot_go_on_starts_no_other(host):
    host.repo()
    host.run(HOLD, "--worktree", "--detach")
    for command in (("run", "g", "--agent-cmd", "true"), ("start", "g")):
        assert "already" in host.ctl(*command, expect=3).stderr
    assert [goal["id"] for goal in host.json("status")["goals"]] == ["g"]


def test_going_on_keeps_the_options_that_are_not_mentioned_and_finds_a_numbered_id(host):
    host.repo()
    words = ("run", "fix it", "--until", "grep -q fixed value.txt", "--rounds", "1")
    host.ctl("cancel", host.json(*words, "--agent-cmd", "true", expect=20)["id"])
    host.ctl(*words, "--agent-cmd", FIX_IN_ROUND_TWO, "--reviewer-cmd", "false", "--writable", host.shared, expect=20)
    status = host.json(*words, expect=20)
    assert (status["id"], status["reason"], status["reviewer"]) == ("fix-it-2", "provider", "false")
    assert (host.shared / "prompt-2").exists()


def test_a_note_on_progress_does_not_put_off_the_checks(host):
    host.repo()
    assert host.run("echo fixed >value.txt; goalctl agent progress 'Fixed it'")["rounds"] == 1


def test_an_agent_can_commit_inside_a_submodule(host):
    project = host.repo()
    git(project, "clone", "-q", str(project), str(host.root / "library"))
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(host.root / "library"))
    agent = "echo fixed >value.txt; git -c user.name=a -c user.email=a@example.invalid commit -qam Fix"
    host.run(agent, cwd=project / "library")
    assert git(project / "library", "log", "-1", "--format=%s") == "Fix"
