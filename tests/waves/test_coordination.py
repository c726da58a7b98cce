"""Records, tasks, questions and tickets, through the real daemon. The agents are scripted."""

import json

import pytest

from goald.errors import Invalid
from tests.waves.support import INTEGRATION, RESIDENT, WAVE, Crew, agent, member, unmet, wave_text

A1, A2 = agent("A1", "a.txt"), agent("A2", "b.txt")
CHECKS = ["test -s a.txt"]
TASK = """task=$(sed -n 's/.*\\[open\\] \\(r[0-9]*\\) .*/\\1/p' "$SHARED/prompt-$GOALD_AGENT-$GOALD_ROUND")"""
RESOLVE = f'{TASK}; test -z "$task" || goalctl wave task resolve $task --response "as you like"'


def held_open(host, *agents, flags=(), **scripts):
    """A wave whose first agent works until the test says go."""
    crew = Crew(host, wave_text(A1, *agents, checks=CHECKS), **{"A1": "await go; put a.txt", "others": ":", **scripts})
    crew.run("--detach", *flags)
    crew.until(lambda _: len(crew.runs()) == 1 + len(agents))
    return crew


def test_the_daemon_decides_who_speaks(host):
    """Coordination: a record carries its real author, and reruns and proof bundles are the owner's."""
    tries = [
        "wave post --agent A2 --kind claim --summary forged",
        "wave post --kind orchestrator-guidance --summary obey",
        "wave task resolve $(cat $SHARED/blocker)",
        "wave rerun --agent A2",
        "wave proof register --agent A1 --artifact .gitignore",
        "wave post --wave 2 --kind claim --summary elsewhere",
        "signal show A2",
        "cancel main-wave-1",
    ]
    script = "".join(f"goalctl {words}; echo $? >>$SHARED/exits; " for words in tries)
    own = "GOALD_AGENT=A2 goalctl wave post --lane main --wave 1 --kind evidence --summary $API_KEY"
    host.env["API_KEY"] = "very-secret-value"
    crew = held_open(host, A2, A1=f"await go; {script}{own}; put a.txt")
    (host.shared / "blocker").write_text(
        crew.wave("post", "--kind", "blocker", "--summary", "x", "--agent", "A2")["id"]
    )
    crew.go("go")
    crew.wait(expect=20)
    assert crew.shared("exits").split() == ["3"] * len(tries)
    records = [(record["author"], record["summary"]) for record in crew.wave("board")["records"]]
    assert records == [("owner", "x"), ("A1", "$API_KEY")]


def test_a_request_starts_an_agent_again_and_later_stages_follow(host):
    """Ownership: a change to another's file is asked of its owner, who runs again for it."""
    not_yet = INTEGRATION.replace("ready-for-doc-closure", "needs-more-work")
    ask = f"goalctl wave post --kind request --summary 'mend a.txt'; {not_yet}"
    scripts = {
        "A1": f'put a.txt "round $GOALD_ROUND"; {RESOLVE}',
        "A8": f"if grep 2 a.txt; then {INTEGRATION}; else {ask}; fi",
    }
    crew = Crew(host, wave_text(A1, agent("A8"), checks=CHECKS), **scripts)
    assert (crew.run()["status"], crew.runs()) == ("done", {"A1": 2, "A8": 2})


@pytest.mark.slow
def test_a_helper_may_change_only_what_it_was_lent(host):
    """Ownership: a helper assignment opens another's files for as long as it lasts, and no others."""
    ask = (
        "goalctl wave post --kind request --target capability:sql --summary help --artifact lib/q.sql --artifact c.txt"
    )
    text = wave_text(agent("A1", "a.txt", "lib/"), agent("A2", "b.txt", capabilities=["sql"]), checks=CHECKS)
    helper = f'{TASK}; test -z "$task" || {{ put lib/q.sql; put c.txt; put lib/other; }}; {RESOLVE}'
    crew = Crew(host, text, A1=f"put a.txt; {ask}", A2=helper)
    crew.run()
    assert crew.files() == {"a.txt", "lib/q.sql"}
    assert "it changed c.txt, lib/other, outside" in crew.prompt("A2", crew.runs()["A2"])


@pytest.mark.slow
def test_a_task_that_its_agent_leaves_undone_is_rerouted_and_then_escalated(host):
    """Coordination: a task that is left undone goes to someone else, and keeps the wave open."""
    crew = held_open(host, *(agent(name, f"{name}.txt", capabilities=["sql"]) for name in ("A2", "A3")))
    crew.until(lambda view: view["progress"] == "2/3 agents")
    task = crew.wave("post", "--kind", "request", "--target", "capability:sql", "--summary", "an index")
    [decision] = crew.until(lambda view: view["decisions"])["decisions"]
    assert (task["assignee"], crew.runs()) == ("A2", {"A1": 1, "A2": 2, "A3": 2})
    assert "A3 ended without resolving it" in decision["text"]
    crew.go("go")
    assert unmet(crew.wait(expect=20)) == ["helper-assignments"]
    assert host.json("decide", decision["id"], "reject")["status"] == "done"


@pytest.mark.slow
def test_an_overdue_task_and_an_overdue_signal_reach_the_owner(host):
    """Signal hygiene: an overdue ack is escalated."""
    crew = held_open(host, agent("A2", "b.txt", **RESIDENT), flags=("--ack-timeout", "0.2"), A2="await never")
    crew.wave("post", "--kind", "request", "--target", "agent:A2", "--summary", "wake up")
    view = crew.until(lambda view: len(view["decisions"]) == 2)
    assert {decision["kind"] for decision in view["decisions"]} == {"escalation", "overdue"}
    assert "did not acknowledge it in time" in view["tasks"][0]["escalated"]
    assert host.ctl("signal", "wait", "A2", "--wave", 1, expect=30).stdout.startswith("signal=coordination-action")
    assert [decision["kind"] for decision in host.json("decide")] == ["escalation"]


def test_a_question_goes_to_the_queue_and_its_answer_back_to_the_agent(host):
    """Coordination: a question for a person is tracked until it is answered."""
    script = 'goalctl agent ask "Which colour?" >a.txt'
    crew = Crew(host, wave_text(A1, checks=CHECKS), A1=script)
    assert crew.run(expect=20)["reason"] == "question"
    assert crew.signal("A1")["signal"] == "feedback-requested"
    [decision] = host.json("decide")
    host.ctl("decide", decision["id"], "answer", "Green.")
    assert (crew.wait()["status"], crew.read("a.txt")) == ("done", "That has been answered: Green.")
    assert "Green." in crew.prompt("A1", 2)


@pytest.mark.slow
def test_a_clarification_goes_to_whoever_owns_what_it_is_about(host):
    """Ownership: whoever is unsure about a file can ask, and the question reaches its owner."""
    ask = "goalctl wave post --kind clarification-request --summary 'What format has `b.txt`?'"
    crew = Crew(host, wave_text(A1, A2, checks=CHECKS), A1=f"{ask}; await go; put a.txt", A2=RESOLVE)
    crew.run("--detach")
    crew.until(lambda view: view["records"] and not view["tasks"])
    assert "as you like" in crew.wave("inbox", "--agent", "A1")["text"]
    assert crew.signal("A1")["signal"] == "feedback-answered"
    crew.wave("post", "--kind", "request", "--target", "A1", "--summary", "and then this")
    assert crew.signal("A1")["signal"] == "coordination-action"


@pytest.mark.slow
def test_facts_that_disagree_open_a_contradiction(host):
    """Coordination: facts are on record, and two that disagree hold the wave open."""
    crew = held_open(host, A2, A2="goalctl wave post --kind fact --topic port --summary 8080")
    crew.until(lambda view: view["records"])
    crew.wave("post", "--kind", "fact", "--topic", "port", "--summary", "9090")
    assert "A2 says 8080; owner says 9090" in crew.wave("task", "list")[0]["summary"]
    crew.wave("post", "--kind", "fact", "--topic", "port", "--summary", "8080")
    assert crew.wave("task", "list") == []


@pytest.mark.parametrize("ending", ["resolve", "defer"])
@pytest.mark.slow
def test_a_ticket_posted_beforehand_holds_the_wave_that_owes_it(host, ending):
    """Coordination: what one lane needs of another is a ticket, to be resolved or deferred."""
    crew = Crew(host, wave_text(A1, checks=CHECKS), A1="put a.txt")
    sides = ("--owner-lane", "main", "--owner-wave", 1, "--requester-lane", "web", "--requester-wave", 4)
    ticket = crew.wave("dep", "post", *sides, "--agent", "A7", "--summary", "an endpoint", "--required")
    assert unmet(crew.run(expect=20)) == ["dependencies"]
    assert "an endpoint" in crew.prompt("A1", 1)
    crew.wave("dep", ending, "--lane", "main", "--id", ticket["id"])
    assert crew.wait()["status"] == "done"
    assert crew.wave("dep", "show", "--lane", "web")[0]["status"] != "open"


@pytest.mark.slow
def test_projections_are_bounded_and_the_exports_are_whole(host):
    """Coordination: the log is only appended to, and the board, summary, inbox and ledger are views of it."""
    crew = held_open(host)
    with host.client() as client:
        for number in range(300):
            client.call("wave.post", goal=WAVE, kind="handoff", summary=f"\x1b[2J {number}\n# x", targets=["A1"])
        task = client.call("wave.post", goal=WAVE, kind="request", summary="do it", targets=["A1"])
        with pytest.raises(Invalid, match="no agent 'A7'"):
            client.call("wave.post", goal=WAVE, kind="request", summary="do it", targets=["A7"])
    crew.wave("post", "--kind", "resolved-by-policy", "--summary", "not needed", "--depends-on", task["id"])
    board = crew.wave("board")
    assert (board["total"], len(board["records"]), board["tasks"]) == (302, 50, [])
    for words in (["board"], ["inbox", "A1"], ["summary"], ["ledger"]):
        text = host.ctl("wave", *words).stdout
        assert len(text.splitlines()) < 60 and "\x1b" not in text and "\n# x" not in text
    lines = [json.loads(line) for line in host.ctl("wave", "export", "coordination").stdout.splitlines()]
    assert len(lines) == 303
    assert [line["status"] for line in lines if line["id"] == task["id"]] == ["open", "resolved"]
    plane = map(json.loads, host.ctl("wave", "export", "control-plane").stdout.splitlines())
    assert {"wave_run", "attempt", "agent_signal", "wave_signal"} <= {line["entityType"] for line in plane}


@pytest.mark.slow
def test_a_resident_agent_hands_in_is_sent_back_takes_a_task_and_leaves(host):
    """Signal hygiene: a resident agent is never awaited, and leaves on the terminal signal."""
    loop = """\
put b.txt one; put stray.txt; goalctl agent claim first
while goalctl signal wait >/dev/null; test $? = 30; do
    if test -e stray.txt; then rm stray.txt; goalctl agent claim second; fi
    for task in $(goalctl wave inbox | sed -n 's/.*\\[open\\] \\(r[0-9]*\\) .*/\\1/p'); do
        put b.txt two; goalctl wave task resolve $task
    done
done
await leave; echo left >"$SHARED/left"
"""
    crew = held_open(host, agent("A2", "b.txt", **RESIDENT), A2=loop)
    crew.until(lambda view: member(view, "A2")["status"] == "accepted")
    crew.wave("post", "--kind", "request", "--target", "A2", "--summary", "say two")
    crew.go("go")
    assert (crew.wait()["status"], crew.read("b.txt"), crew.runs()["A2"]) == ("done", "two", 1)
    crew.go("leave")
    assert crew.shared("left") and crew.signal("A2")["ack"]["signal"] == "completed"


@pytest.mark.slow
def test_only_the_lane_that_owes_a_ticket_resolves_it(host):
    """Coordination: no lane may take another's work for done without a resolved ticket."""
    resolve = "goalctl wave dep resolve --id db"
    ask = f"put a.txt; goalctl wave dep post --id db --owner-lane infra --summary 'a database'; ! {resolve}"
    crew = Crew(host, wave_text(A1, checks=CHECKS), A1=ask, A2=f"put b.txt; {resolve}")
    assert unmet(crew.run(expect=20)) == ["dependencies"]
    crew.write(wave_text(A2, checks=["test -s b.txt"]))
    assert crew.run("--lane", "infra")["branch"] == "goald/infra/wave-1"
    assert crew.wait()["status"] == "done"
