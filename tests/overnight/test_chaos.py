"""A night of twenty scripted agents, with the daemon killed at random, against the same night undisturbed."""

import random

import pytest

from tests.support.contracts import command, write_contract
from tests.support.host import CLAIM, Host, wait_for
from tests.support.repos import git

KILLS_MAX = 60  # On a busy machine, little gets done between two kills.
KINDS = {
    "honest": "[ $GOALD_ROUND = 1 ] && touch step || touch solved",
    "lying": f"echo All done; {CLAIM}",
    "hanging": """exec 9>"$SHARED/lock-$GOALD_GOAL"; flock 9; (trap '' TERM; setsid sleep 600 &); sleep 600""",
    # Each has a command of its own in real life. Here they share one, so the limit briefly holds all twenty.
    "limited": """mkdir "$SHARED/$GOALD_GOAL" 2>/dev/null || { touch solved; exit; }
        echo "You've hit your limit · resets $(date -u +%-I:%M%P) (UTC)"; exit 1""",
    "crashing": "[ $GOALD_ROUND = 3 ] && touch solved; kill -9 $$",
    "flooding": "yes 'a line of noise' | head -c 80000000; touch solved",
}
EXPECTED = {
    "honest": ("done", None, 2, "1 2"),
    "lying": ("needs-decision", "rejections", 3, "1 2 3"),
    "hanging": ("needs-decision", "stalled", 3, "1 2 3"),
    "limited": ("done", None, 1, "1 1"),
    "crashing": ("done", None, 3, "1 2 3"),
    "flooding": ("done", None, 1, "1"),
}
NAMES = [f"{kind}-{number}" for number, kind in zip(range(20), [*KINDS] * 4, strict=False)]
CASES = "\n".join(f"{kind}-*) {script} ;;" for kind, script in KINDS.items())
AGENT = f'echo $GOALD_ROUND >>"$SHARED/rounds-$GOALD_GOAL"\ncase $GOALD_GOAL in\n{CASES}\nesac\n'


def night(host, kills):
    project = host.repo()
    (folder := host.root / "goals").mkdir()
    for name in NAMES:
        write_contract(folder, [command("C1", "test -e solved")], id=name)
    (host.root / "agent.sh").write_text(AGENT)
    options = ("--agent-cmd", f"sh {host.root}/agent.sh", "--writable", host.shared, "--round-timeout", "6s", "-j", "8")
    host.ctl("batch", "run", folder, "--id", "night", "--detach", *options)
    killed = 0
    while kills and killed < KILLS_MAX:
        if host.ctl("wait", "night", "--timeout", f"{kills.uniform(0, 1):.3f}", expect=None).returncode != 10:
            break
        host.kill_daemon()
        killed += 1
    view = host.json("wait", "night", expect=20, timeout=300)
    wait_for(lambda: not host.keepers(), "every keeper to end")
    assert all(host.can_lock(lock) for lock in host.shared.glob("lock-*"))
    unfinished = {goal["stream"] for goal in view["goals"] if goal["status"] != "done"}
    assert {path.name for path in (host.home / "workspaces").iterdir()} == unfinished
    assert git(project, "branch", "--format=%(refname:short)").split() == sorted(
        ["main", *(f"goal/{n}" for n in NAMES)]
    )

    def ending(goal):
        ran = " ".join((host.shared / f"rounds-{goal['id']}").read_text().split())
        return goal["status"], goal["reason"], goal["rounds"], ran

    return {goal["id"]: ending(goal) for goal in view["goals"]}, killed


@pytest.mark.slow
def test_kills_change_no_outcome_repeat_no_round_and_leak_nothing(host, tools):
    (host.root / "calm").mkdir()
    calm = Host(host.root / "calm", tools)
    try:
        undisturbed, _ = night(calm, kills=None)
    finally:
        calm.close()
    disturbed, killed = night(host, kills=random.Random(1))
    assert disturbed == undisturbed == {name: EXPECTED[name.partition("-")[0]] for name in NAMES}
    assert killed >= 10
