"""What a wave accepts, keeps and tells its owner, through the real daemon. The agents are scripted."""

import hashlib
import shlex
from pathlib import Path

import pytest

from goald.daemon.waves.gitwork import find_files
from tests.support.host import wait_for
from tests.support.repos import git
from tests.waves.support import PASS, RESIDENT, WAVE, Crew, agent, unmet, wave_text

pytestmark = pytest.mark.slow

A1, CHECKS, WORK = agent("A1", "a.txt"), ["grep -q 1 a.txt"], "put a.txt 1"


def shown(host, command):
    return " ".join(host.ctl(command, WAVE).stdout.split())


@pytest.mark.parametrize("report", ["docs/qa-review.md", ".tmp/qa-review.md"])
def test_a_blocked_report_counts_although_an_earlier_round_wrote_it(host, report):
    """Markers: a verdict that cont-QA's own report contradicts does not pass."""
    text = wave_text(A1, agent("A0", report), checks=CHECKS)
    crew = Crew(host, text, A1=WORK, A0=f"put {report} 'Verdict: BLOCKED'; {PASS}")
    view = crew.run(expect=20)
    assert (unmet(view), crew.runs()["A0"]) == (["documentation-and-qa"], 3)
    assert "BLOCKED in its report" in view["tasks"][0]["summary"]


def test_an_earlier_waves_verdict_is_no_contradiction(host):
    text = wave_text(A1, agent("A0", "docs/qa-review.md"), checks=CHECKS)
    assert Crew(host, text, {"docs/qa-review.md": "Verdict: BLOCKED\n"}, A1=WORK, A0=PASS).run()["rounds"] == 2


IGNORING = {".gitignore": "lib/\n*.log\n", "src/k": ""}


@pytest.mark.parametrize("owned", ["src/", "./"])
def test_ignored_work_in_an_owned_folder_is_saved(host, owned):
    first = "put src/lib/lost.py mine; put src/lib/node_modules/x.js; put src/__pycache__/k.pyc; ln -s ../k src/lib/l"
    script = f'if test "$GOALD_ROUND" = 1; then {first}; else {WORK}; fi'
    crew = Crew(host, wave_text(agent("A1", "a.txt", owned), checks=CHECKS), IGNORING, A1=script)
    [notice] = crew.run("--setup", "touch src/setup.log")["notices"]
    assert "not on the branch (src/lib/lost.py)" in notice
    wait_for(lambda: not list(host.home.glob("workspaces/*")), "the workspaces to go")
    folder = Path(notice.partition("They are in ")[2])
    saved = {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}
    assert saved == {"agent-A1/src/lib/lost.py": "mine\n"}


def test_a_check_does_not_pass_on_ignored_work_and_the_agent_is_told_why(host):
    text = wave_text(agent("A1", "src/"), checks=["cat src/*/lost.py"])
    script = 'if test "$GOALD_ROUND" = 1; then put src/lib/lost.py; else mv src/lib src/core; fi'
    crew = Crew(host, text, IGNORING, A1=script)
    view = crew.run()
    assert (view["rounds"], view["notices"], crew.files()) == (2, [], {"src/k", "src/core/lost.py"})
    assert "- src/lib/lost.py" in crew.prompt("A1", 2).partition("Git ignores these files")[2]


def test_a_closed_waves_branch_moves_only_with_again(host):
    text = wave_text(A1, checks=CHECKS)
    crew = Crew(host, text, A1=WORK)
    crew.run()
    crew.script(A1="put a.txt 11")
    assert crew.run("--until", "false", expect=3)["error"]["code"] == "wave-closed"
    crew.write(text.replace("Do your part", "Do your Part"))
    assert "--again" in crew.run(expect=3)["error"]["hint"]
    assert (crew.read("a.txt"), crew.runs()) == ("1", {"A1": 1})
    assert crew.read("a.txt", crew.run("--again")["branch"]) == "11"


def test_security_concerns_pass_and_are_shown(host):
    text = wave_text(A1, agent("S1", "security.md", capabilities=["security-review"]), checks=CHECKS)
    review = "put security.md; echo '[wave-security] state=concerns findings=3 approvals=0 detail=weak hashes'"
    view = Crew(host, text, A1=WORK, S1=review).run()
    said = "security concerns, 3 findings, in security.md: weak hashes"
    assert [each["concerns"] for each in view["agents"]] == [None, said]
    assert said in shown(host, "status") and said in shown(host, "report")


def test_carried_files_are_named_as_not_being_on_the_branch(host):
    crew = Crew(host, wave_text(agent("A1", "a.txt", "z.log"), checks=CHECKS), IGNORING, A1=f"{WORK}; put z.log")
    view = crew.run()
    said = "Files that git ignores are not on the branch (z.log)."
    assert (view["notices"], crew.files()) == ([f"{said} They are in {view['kept']}"], {"src/k", "a.txt"})
    assert said in shown(host, "status") and said in shown(host, "report")


def test_a_check_does_not_pass_on_a_carried_file(host):
    """Closure: the checks see what the wave's branch has, and nothing else."""
    text = wave_text(agent("A1", "lib/"), checks=["sh lib/app.sh"])
    view = Crew(host, text, IGNORING, A1="put lib/app.sh true").run(expect=20)
    assert (view["criteria"][0]["status"], Path(view["kept"], "lib/app.sh").read_text()) == ("fail", "true\n")
    assert "fails on the merged tree, which lacks lib/app.sh: git ignores that" in view["detail"]


def test_diff_and_steer_take_a_wave_and_other_goal_commands_name_its_own(host):
    first = f'await go; goalctl wave inbox >"$SHARED/inbox"; {WORK}'
    crew = Crew(host, wave_text(A1, agent("A0"), checks=CHECKS), A1=first, A0=PASS)
    crew.run("--detach")
    crew.until(lambda _: crew.runs())
    assert host.ctl("diff", WAVE).stdout == ""
    assert "in their inbox" in host.ctl("steer", "wave-1", "Mind the gap.").stdout
    crew.go("go")
    crew.wait()
    assert "Mind the gap." in crew.shared("inbox") and "Mind the gap." in crew.prompt("A0", 1)
    assert host.ctl("diff", WAVE).stdout.endswith("+++ b/a.txt\n@@ -0,0 +1 @@\n+1\n")
    assert "goalctl wave summary" in host.ctl("checkpoint", WAVE, expect=2).stderr
    assert "goalctl wave post" in host.ctl("note", WAVE, "--type", "decision", "x", expect=2).stderr


def test_a_link_is_a_file_only_if_it_resolves_inside_the_commit(host):
    host.repo({"a.txt": "1\n", "d/a file": "1\n"})
    good = {"file": "a.txt", "d/up": "../file", "folder": "d"}
    bad = {"dangling": "no\nwhere", "loop": "loop", "out": "../a\nb", "absolute": host.project / "a.txt", "x": "file/x"}
    for name, target in (bad | good).items():
        (host.project / name).symlink_to(target)
    git(host.project, "add", ".")
    git(host.project, "commit", "-qm", "Add links")
    found = find_files(host.project, "HEAD", {}, [*bad, "no blob", *good, "folder/", "d/a file", "file/"])
    digest = hashlib.sha256(b"1\n").hexdigest()
    assert found == {"file": digest, "d/up": digest, "d/a file": digest, "folder": "", "folder/": ""}


def test_a_dangling_link_is_no_deliverable(host):
    text = wave_text(agent("A1", "a.txt", "out", deliverables=["out"]), checks=CHECKS)
    crew = Crew(host, text, A1=f'{WORK}; ln -sf "$(test $GOALD_ROUND = 1 && echo nowhere || echo a.txt)" out')
    assert crew.run()["rounds"] == 2
    assert "the deliverable out is missing" in crew.prompt("A1", 2)


def test_a_stopped_wave_says_what_differs_from_its_lock(host):
    text = wave_text(A1, checks=CHECKS)
    crew = Crew(host, text, A1="true")
    crew.run("--rounds", 1, expect=20)
    error = crew.run("--until", "test -s a.txt", expect=3)["error"]
    assert "its checks or proof options differ from what was locked" in error["message"]
    crew.write(text.replace("Do your part", "Do your Part"))
    assert "its file differs from what was locked" in crew.run(expect=3)["error"]["message"]
    host.ctl(*error["hint"].partition("goalctl ")[2].split())
    crew.script(A1=WORK)
    assert crew.run()["status"] == "done"


def test_the_next_command_for_a_ticket_can_be_pasted(host):
    crew = Crew(host, wave_text(A1, checks=CHECKS), A1=f"{WORK}; goalctl wave dep post --owner-lane infra --summary db")
    host.ctl(*shlex.split(crew.run(expect=20)["next"][0])[1:])
    assert crew.wait()["status"] == "done"


def test_the_status_says_that_a_residents_claim_is_awaited(host):
    script = f"{WORK}; await go; goalctl agent claim done; goalctl signal wait"
    crew = Crew(host, wave_text(agent("A1", "a.txt", **RESIDENT), checks=CHECKS), A1=script)
    crew.run("--detach")
    view = crew.until(lambda view: view["agents"][0]["status"] == "working")
    assert "waits for its claim" in view["obstacles"][0]["text"] and "waits for its claim" in shown(host, "status")
    crew.go("go")
    assert crew.wait()["status"] == "done"
    assert "waits for its claim" not in shown(host, "status")


def test_a_file_that_the_agent_has_git_ignore_and_its_stash_are_kept_but_not_merged(host):
    work = "put a/draft; git stash -uq; put a/a.txt; put a/.env KEY=1; put a/.gitignore .env"
    crew = Crew(host, wave_text(agent("A1", "a/"), checks=["test -s a/a.txt"]), A1=work)
    crew.run()
    assert crew.files() == {"a/.gitignore", "a/a.txt"}
    assert [path.read_text() for path in host.home.glob("results/*/ignored/agent-A1/a/.env")] == ["KEY=1\n"]
    [stash] = git(host.project, "for-each-ref", "--format=%(refname)", "refs/goald/main-wave-1/side").split()
    assert git(host.project, "show", f"{stash}^3:a/draft") == "by A1"
