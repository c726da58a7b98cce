import random

import msgspec
import pytest

from goald.domain.waves import marker_parser
from goald.domain.waves import markers as m
from goald.domain.waves.plan import STAGES, ExitContract, WaveAgent

CONTRACT = ExitContract("contract", "none", "unit", "none")
GATE = "[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass"
PASSED = m.Gate("pass", "pass", "pass", "pass", "pass")
PROOF = "[wave-proof] completion=integrated durability=durable proof=unit state=met"
INTEGRATION = "[wave-integration] state=ready-for-doc-closure claims=2 conflicts=0 blockers=0"
EVAL = "[wave-eval] state=satisfied targets=2 benchmarks=1 regressions=0 target_ids=a,b benchmark_ids=c"
SECURITY = "[wave-security] state=clear findings=0 approvals=0"


def agent(role, **fields):
    return WaveAgent("X1", "Title", "", role=role, stages=(role,), **fields)


QA = agent("cont-qa")
EVERYONE = WaveAgent("X1", "", "", stages=STAGES, infra=True, deploy=True, exit_contract=CONTRACT, components=("api",))

CLAIMS = [
    ("implementation", PROOF, m.Proof("integrated", "durable", "unit", "met")),
    ("implementation", "[wave-doc-delta] state=owned paths=A.md, b.md", m.DocDelta("owned", ("A.md", "b.md"))),
    (
        "implementation",
        "[wave-component] state=complete level=repo_landed component=API",
        m.Component("api", "repo-landed", "met"),
    ),
    (
        "design",
        "[wave-design] state=blocked decisions=1 assumptions=2 open-questions=3",
        m.Design("blocked", 1, 2, 3),
    ),
    ("cont-eval", EVAL, m.Eval("satisfied", 2, 1, 0, ("a", "b"), ("c",))),
    ("security", SECURITY + " detail=ran with x=1, all fine", m.Security("clear", 0, 0, "ran with x=1, all fine")),
    ("integration", INTEGRATION + " extra=ignored", m.Integration("ready-for-doc-closure", 2, 0, 0)),
    ("documentation", "[wave-doc-closure] state=no-change paths= detail=x", m.DocClosure("no-change", (), "x")),
    ("cont-qa", GATE, PASSED),
    ("cont-qa", "Verdict: PASS", m.Verdict("pass")),
    ("cont-qa", "**Verdict:** HOLD - two tests fail", m.Verdict("blocked", "two tests fail")),
    ("cont-qa", "## Verdict: **Concerns**", m.Verdict("concerns")),
    ("cont-qa", "[wave-verdict] fail detail=no proof", m.Verdict("blocked", "no proof")),
]


@pytest.mark.parametrize(("role", "line", "marker"), CLAIMS)
def test_a_marker_counts_from_its_own_role_alone(role, line, marker):
    """Markers: each has its keys and values, and only the role that owns it can make that claim."""
    assert marker_parser.read_markers(f"Finished.\n{line}\n", "Do it.", agent(role)) == m.Reading((marker,))
    for other in set(STAGES) - {role}:
        reading = marker_parser.read_markers(line, "", agent(other))
        assert (reading.markers, reading.rejected[0].reason) == ((), "it belongs to another role")


@pytest.mark.parametrize("role", STAGES)
def test_anyone_reports_gaps_and_phases(role):
    message = "[wave-gap] kind=ops detail=a\n[wave-phase] coding\n[wave-gap] kind=ops detail=b\n[wave-phase] Validating"
    assert marker_parser.read_markers(message, "", agent(role)).markers == (
        m.Gap("ops", "a"),
        m.Gap("ops", "b"),
        m.Phase("validating"),
    )


def test_infra_and_deploy_markers_need_such_an_agent():
    """Markers: infra and deploy statuses come from the agents with those jobs, in either key order."""
    message = """[deploy-status] state=rolled-back service=api
[deploy-status] service=web state=rolledover
[infra-status] kind=dependency target=db state=checking
[infra-status] kind=identity target=ci state=drift
[infra-status] kind=dependency target=db state=conformant"""
    reading = marker_parser.read_markers(message, "", EVERYONE)
    assert reading.every(m.DeployStatus) == (m.DeployStatus("api", "rolled-back"), m.DeployStatus("web", "rolled-back"))
    assert {status.target: status.blocks for status in reading.every(m.InfraStatus)} == {"ci": True, "db": False}
    assert marker_parser.read_markers(message, "", agent("implementation")).markers == ()


@pytest.mark.parametrize(
    "line",
    [
        f"   {GATE}\r",
        f"- {GATE}",
        f"12. `{GATE}`",
        f"**{GATE}**",
        f"\ufeff{GATE}.",
        f"\x1b[32m{GATE}\x1b[0m",
        GATE.upper(),
        GATE.replace(" ", "\u00a0"),
        GATE.replace("=pass", '="pass",'),
        GATE.replace("=", " = "),
        GATE.replace("[wave-gate]", "`[wave-gate]`"),
        GATE.replace("[wave-gate]", "**[wave-gate]**"),
        "[wave_gate] docs=pass live=pass durability=pass integration=pass architecture=pass",
        f"```\ncode\n```\n{GATE}",
        f"$ make test\nok\n\n{GATE}",
        f"<tool_result>\nok\n</tool_result>\n{GATE}",
    ],
)
def test_spelling_and_layout_are_free(line):
    """Markers: key order, spaces and letter case never cost an agent its claim."""
    assert marker_parser.read_markers(line, "", QA) == m.Reading((PASSED,))


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (f"I will print {GATE} later.", "a sentence"),
        (f"`{GATE} detail=x` is the line to print", "a sentence"),
        (GATE.replace("] ", "] should read "), "a sentence"),
        (f"> {GATE}", "a quotation"),
        (f'"{GATE}"', "a quotation"),
        (f"```\n{GATE}\n```", "a code fence"),
        (f"~~~text\n{GATE}", "a code fence"),
        (f"````\n```\n{GATE}\n```\n````", "a code fence"),
        (f"- ```\n  {GATE}\n  ```", "a code fence"),
        (f"$ cat old.log\n{GATE}", "tool output"),
        (f"<tool_result>\n\n{GATE}\n</tool_result>", "tool output"),
        (f'{{"aggregated_output": "x\u2028{GATE} detail=\\n"}}', "a sentence"),
        (GATE.replace("live=pass", "live=pass|blocked"), "a template"),
        (GATE + " detail=<short-note>", "a template"),
        (GATE.replace("live=pass", "live=great"), "live must be one of pass, concerns, blocked, gap"),
        (GATE.replace(" live=pass", ""), "it lacks live"),
        (GATE.replace(" live=", "\nlive="), "it lacks live, docs"),
        (GATE + " live=blocked", "live twice"),
        ("[wave-gat] docs=pass", "no such marker"),
        (SECURITY.replace("findings=0", "findings=some"), "whole number"),
        ("Verdict: PASS or Verdict: BLOCKED", "alternatives"),
        ("Verdict: PASS/FAIL", "alternatives"),
        ("Verdict: PASS, CONCERNS or BLOCKED", "alternatives"),
        ("Verdict: PASS if the tests are fixed", "condition"),
        ("Verdict: passable", "must be one of"),
        ("My verdict: PASS", "a sentence"),
    ],
)
def test_what_is_no_claim_is_rejected_with_its_reason(message, reason):
    """Markers: one is whole on a single line, with a known value for each key."""
    reading = marker_parser.read_markers(message, "", EVERYONE)
    assert reading.markers == ()
    (rejection,) = reading.rejected
    assert reason in rejection.reason
    assert rejection.text == " ".join(message.split("\n")[rejection.line - 1].split())


PROMPT = f"Review the work.\nIf all is well, end with:\n\n{GATE}\nVerdict: PASS\n"


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (PROMPT, PROMPT),
        (PROMPT, f"user\n{PROMPT}\nI could not do it."),
        (PROMPT, PROMPT[17:].replace("\n", "\r\n")),
        (PROMPT + "Thanks.", f"{GATE}\nVerdict: PASS\nThanks."),
        (GATE, GATE),
    ],
)
def test_an_echoed_prompt_claims_nothing(prompt, message):
    reading = marker_parser.read_markers(message, prompt, QA)
    assert reading.markers == ()
    assert {rejection.reason for rejection in reading.rejected} == {"it repeats the prompt"}


@pytest.mark.parametrize("before", ["", "All is well.\n", PROMPT])
def test_an_agent_may_say_what_its_prompt_spells_out(before):
    assert marker_parser.read_markers(f"{before}{GATE}\nVerdict: PASS", PROMPT, QA).markers == (
        PASSED,
        m.Verdict("pass"),
    )


def test_the_last_marker_wins_for_each_component():
    """Markers: an attempt has one final marker of each type."""
    line = "[wave-component] component={} level=repo-landed state={}\n".format
    reading = marker_parser.read_markers(line("a", "met") + line("b", "met") + line("a", "gap"), "", EVERYONE)
    assert [(marker.component, marker.state) for marker in reading.markers] == [("b", "met"), ("a", "gap")]


@pytest.mark.parametrize(
    ("message", "conflict"),
    [
        (f"{GATE}\nVerdict: PASS\n{INTEGRATION}\n{EVAL}\n{SECURITY}", None),
        (GATE.replace("docs=pass", "docs=blocked") + "\nVerdict: BLOCKED", None),
        ("[wave-security] state=concerns findings=2 approvals=1", None),
        (INTEGRATION.replace("blockers=0", "blockers=2"), "blockers=2"),
        (INTEGRATION.replace("conflicts=0", "conflicts=1"), "conflicts=1"),
        (SECURITY.replace("findings=0", "findings=1"), "findings=1"),
        (EVAL.replace("regressions=0", "regressions=1"), "regressions=1"),
        (EVAL.replace("targets=2", "targets=3"), "targets=3, but lists 2"),
        (GATE.replace("live=pass", "live=gap") + "\nVerdict: PASS", "live=gap"),
        (f"{GATE}\nVerdict: BLOCKED", "the verdict is BLOCKED"),
        ("Verdict: BLOCKED\n[wave-verdict] pass", "both BLOCKED and PASS"),
    ],
)
def test_self_contradictions(message, conflict):
    """Markers: one that disagrees with its counts, or a gate with its verdict, is a contradiction."""
    reading = marker_parser.read_markers(message, "", EVERYONE)
    assert not reading.rejected
    assert [conflict in found for found in m.contradictions(reading)] == ([True] if conflict else [])


@pytest.mark.parametrize("stage", STAGES)
def test_templates_are_never_claims(stage):
    taught = m.templates(EVERYONE, stage)
    reading = marker_parser.read_markers("\n".join(taught), "", EVERYONE)
    assert reading.markers == ()
    assert ["template" in rejection.reason for rejection in reading.rejected] == [True] * len(taught)


def test_an_implementer_is_taught_only_what_it_owes():
    def tags(**fields):
        return [line.split()[0] for line in m.templates(agent("implementation", **fields), "implementation")]

    assert tags() == ["[wave-gap]"]
    assert tags(exit_contract=CONTRACT) == ["[wave-proof]", "[wave-doc-delta]", "[wave-gap]"]
    assert tags(components=("api",), deploy=True) == ["[wave-component]", "[deploy-status]", "[wave-gap]"]


def test_any_message_is_read_can_be_stored_and_is_no_claim_as_an_echo_or_a_quotation():
    rng = random.Random(7)
    pieces = [line for _, line, _ in CLAIMS] + ["\n"] * 12
    pieces += ["```", "`", "**", "- ", " ", "=", "|", "<", "\ud800", "\0", "$ ", "<!--", "Verdict:", " detail=", "text"]
    claims = 0
    for _ in range(400):
        message = "".join(rng.choices(pieces, k=rng.randrange(25)))
        reading = marker_parser.read_markers(message, "", EVERYONE)
        claims += len(reading.markers)
        assert msgspec.json.decode(msgspec.json.encode(reading), type=m.Reading) == reading
        assert marker_parser.read_markers(message, message, EVERYONE).markers == ()
        prompt = f"Do it.\n{message}"
        assert marker_parser.read_markers(f"{prompt}\nNo.", prompt, EVERYONE).markers == ()
        assert marker_parser.read_markers("> " + message.replace("\n", "\n> "), "", EVERYONE).markers == ()
    assert claims > 100


def test_rejections_are_bounded():
    rejected = marker_parser.read_markers(("[wave-gate] " + "x" * 1000 + "\n") * 100, "", QA).rejected
    assert [rejection.line for rejection in rejected] == list(range(81, 101))
    assert max(len(rejection.text) for rejection in rejected) == 200
