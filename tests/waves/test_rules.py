"""The wave's rules, one at a time, in the domain alone. Agents and the host's findings are scripted."""

from datetime import timedelta

import pytest

from goald.daemon.waves.attempts import own_skills
from goald.domain.base import OWNER
from goald.domain.evidence import CheckResult, Verdict
from goald.domain.waves import coordination, events, markers, owner
from goald.domain.waves.closure import obstacles
from goald.domain.waves.marker_parser import read_markers
from goald.domain.waves.plan import CLOSURE_STAGES, ExitContract, WaveAgent
from goald.domain.waves.records import Posted, record_id
from goald.errors import Invalid
from goald.projections.waves.board import board_view, inbox_text, summary_text
from goald.projections.waves.prompt import agent_prompt
from goald.projections.waves.status import wave_view
from tests.waves.test_simulation import CLI, GOOD, Simulation


def agent(name, stage="implementation", *owns, **more):
    return WaveAgent(name, "", "", stage, (stage,), ownership=owns, **more)


A1, A2 = agent("A1", "implementation", "a.py"), agent("A2", "implementation", "b.py")
DOCS, QA = agent("A9", "documentation", "README.md"), agent("A0", "cont-qa")


class Scene(Simulation):
    """Nothing goes wrong but what a test says. Agents change the tree unless they are `idle`."""

    def __init__(self, *agents):
        super().__init__(0, agents, reviewers=[None])
        self.luck, self.says, self.idle, self.failure = 1, {}, set(), lambda: None

    def end(self, attempt):
        said = self.says.get(attempt.agent)
        reading = markers.Reading(GOOD[attempt.stage])
        account = events.Account(
            "", reading if said is None else read_markers(said, "", self.wave.agent(attempt.agent))
        )
        return [events.AttemptEnded(attempt.number, attempt.agent, "exited", account=account)]

    def inspect(self, name, turn):
        head = turn.attempt.head
        changes = () if name in self.idle else self.wave.agent(name).ownership
        return [events.Inspected(name, turn.seq, events.Work(f"c{turn.seq}" if changes else head, head, "", changes))]

    def step(self, step):
        if step.kind in ("merge", "audit"):
            return super().step(step)
        output = "red" if step.kind == "first" else self.failure()
        result = CheckResult("W1", "", "t", output is None, output or "")
        return [events.Verified(Verdict(step.kind, "t", (result,), able_to_fail=True))]

    def play(self, until=lambda: False):
        while not until() and (moves := self.due()):
            self.commit(moves[0]())
        return self.wave.status

    def started(self):
        return [event.agent for event in self.history if isinstance(event, events.AttemptStarted)]

    def at_work(self, name):
        self.play(lambda: self.wave.seats[name].attempt)

    def post(self, kind, author, summary="text", **more):
        self.commit(coordination.post(self.wave, Posted(kind, author, summary, **more)))
        return record_id(self.wave.recent[-1])

    def unmet(self):
        return {obstacle.condition for obstacle in obstacles(self.wave) if not obstacle.pending}


GATE = "[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass"
NOT_PASSING = [
    ("security", "[wave-security] state=blocked findings=1 approvals=0"),
    ("cont-eval", "[wave-eval] state=needs-more-work targets=0 benchmarks=0 regressions=0"),
    ("cont-eval", "[wave-eval] state=blocked targets=0 benchmarks=0 regressions=0"),
    ("integration", "[wave-integration] state=needs-more-work claims=0 conflicts=0 blockers=0"),
    ("documentation", "[wave-doc-closure] state=delta paths=plan.md"),
    ("cont-qa", GATE.replace("live=pass", "live=concerns") + "\nVerdict: CONCERNS"),
    ("cont-qa", GATE),
    ("cont-qa", "Verdict: PASS"),
    *((stage, "All is well, and the wave can close.") for stage in CLOSURE_STAGES),
]


@pytest.mark.parametrize(("stage", "message"), NOT_PASSING)
def test_no_stage_runs_until_the_one_before_it_has_passed(stage, message):
    """Closure: each role must give its passing marker, and cont-QA its verdict too. Prose is not enough."""
    scene = Scene(A1, *(agent(each, each) for each in CLOSURE_STAGES))
    scene.says[stage] = message
    assert scene.play() == "needs-decision"
    assert scene.started() == ["A1", *CLOSURE_STAGES[: CLOSURE_STAGES.index(stage)], stage, stage, stage]
    scene.says.clear()
    scene.commit(owner.request_rerun(scene.wave, (stage,), None, ""))
    assert scene.play() == "done"


def test_a_change_after_integration_makes_its_word_void():
    """Closure: integration's recommendation stands only until something later speaks against it."""
    scene = Scene(A1, agent("A8", "integration"), QA)
    scene.at_work("A0")
    task = scene.post("request", "A0", targets=("A1",))
    scene.at_work("A1")
    scene.commit(coordination.act(scene.wave, "A1", task, "resolve"))
    assert (scene.play(), scene.started()) == ("done", ["A1", "A8", "A0", "A1", "A8", "A0"])


def test_a_gap_in_the_proof_is_shown_and_keeps_the_wave_open():
    """Proof: what cannot be proved within the wave is reported as a gap, and is never taken as met."""
    scene = Scene(agent("A1", "implementation", "a.py", exit_contract=ExitContract("contract", "none", "unit", "none")))
    scene.says["A1"] = (
        "[wave-proof] completion=contract durability=none proof=unit state=gap\n[wave-gap] kind=ops detail=no staging"
    )
    assert (scene.play(), scene.unmet()) == ("needs-decision", {"exit-contracts"})
    assert wave_view(scene.wave)["agents"][0]["gaps"] == ["ops: no staging"]


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("[infra-status] kind=dependency target=db state=drift", "needs-decision"),
        ("[infra-status] kind=dependency target=db state=conformant", "done"),
        ("[deploy-status] state=rolled-back service=api", "needs-decision"),
        ("[deploy-status] state=healthy service=api", "done"),
    ],
)
def test_a_bad_infra_or_deploy_status_keeps_the_wave_open(message, status):
    """Markers: the infra and deploy roles' own statuses count at closure."""
    scene = Scene(agent("A1", "implementation", "a.py", infra=True, deploy=True))
    scene.says["A1"] = message
    assert scene.play() == status


def test_a_posted_ack_keeps_a_task_from_being_rerouted():
    """Coordination: a request is acknowledged with a record; one that is not becomes overdue and is rerouted."""
    scene = Scene(A1, A2)
    scene.at_work("A1")
    heeded = scene.post("request", OWNER, targets=("A1", "A2"))
    scene.post("ack", "A1")
    missed = scene.post("request", OWNER, targets=("A1", "A2"))
    scene.now += timedelta(seconds=scene.wave.terms.ack_timeout_s)
    scene.commit([])
    tasks = {name: (task.status, task.assignee) for name, task in scene.wave.tasks.items()}
    assert tasks == {heeded: ("acknowledged", "A1"), missed: ("open", "A2")}


def test_a_clarification_stays_open_until_its_follow_up_is_resolved():
    """Closure: a clarification's chain ends with its linked follow-up."""
    scene = Scene(A1, A2)
    scene.at_work("A1")
    question = scene.post("clarification-request", "A1", "Which format has b.py?")
    follow_up = scene.post("request", "A2", targets=(OWNER,), depends_on=(question,))
    assert scene.unmet() == {"clarifications"}
    scene.commit(coordination.act(scene.wave, OWNER, follow_up, "answer", "JSON"))
    assert (scene.unmet(), scene.wave.ended_tasks[question].answer) == (set(), "JSON")


def test_a_record_names_its_author_its_time_and_its_subject():
    """Coordination: each record says who, when and what, and any agent that it is for must exist."""
    scene = Scene(A1, A2)
    scene.post("handoff", "A1", "The parser", detail="Call parse().", targets=("agent:a2",))
    [view] = board_view(scene.wave)["records"]
    said = {"author": "A1", "at": scene.now.isoformat(), "summary": "The parser", "targets": ["A2"]}
    assert view.items() >= said.items()
    for summary, targets in ((" ", ()), ("The parser", ("A7",))):
        with pytest.raises(Invalid):
            scene.post("handoff", "A1", summary, targets=targets)


def test_every_agent_is_taught_conduct_and_only_a_resident_one_signals():
    """Skills: conduct is for every agent of a wave; signal hygiene only for one that is meant to stay."""
    scene, skills = Scene(A1, agent("A2", skills=("signal-hygiene",))), own_skills()
    prompts = [
        agent_prompt(scene.wave, events.AttemptStarted(1, n, "implementation", CLI, 1, ""), skills)
        for n in scene.wave.seats
    ]
    assert [[name for name, text in skills.items() if text in prompt] for prompt in prompts] == [
        ["wave-conduct"],
        ["wave-conduct", "signal-hygiene"],
    ]


def test_the_owners_guidance_is_neither_cut_nor_pushed_out():
    scene, words = Scene(A1), "Mind the gap. " * 280 + "Thanks."
    scene.at_work("A1")
    scene.commit(coordination.steer(scene.wave, words))
    for _ in range(60):
        scene.post("decision", "A1")
    assert words in summary_text(scene.wave) and words in inbox_text(scene.wave, "A1")
    assert scene.wave.mailboxes["A1"].state.signal == "coordination-action"


@pytest.mark.parametrize("output", ["a.py:1: error", "a.py differs from README.md", "error"])
def test_a_red_check_sends_implementers_back_before_any_closure_role_runs(output):
    """Closure: the implementation stage must have its proof before the next stage begins."""
    scene = Scene(A1, DOCS, QA)
    scene.failure = lambda: output if scene.started().count("A1") < 3 else None
    assert (scene.play(), scene.started()) == ("done", ["A1", "A1", "A1", "A9", "A0"])


@pytest.mark.parametrize(("output", "tries"), [("README.md is out of date", ["A1"]), ("error", ["A1", "A1"])])
def test_a_check_may_wait_for_what_a_closure_role_writes(output, tries):
    scene = Scene(A1, DOCS, QA)
    scene.failure = lambda: None if "A9" in scene.started() else output
    scene.play(lambda: scene.wave.seats["A1"].refusals)
    scene.idle.add("A1")
    assert (scene.play(), scene.started()) == ("done", [*tries, "A9", "A0"])


def test_closure_roles_that_can_mend_nothing_never_see_a_red_tree():
    scene = Scene(A1, QA)
    scene.failure, scene.idle = lambda: "error", {"A1"}
    assert (scene.play(), scene.started()) == ("needs-decision", ["A1"] * 3)
