"""The prompt of a round. Apart from what the owner wrote, which is given word for word, every part has a limit."""

import textwrap
from collections.abc import Iterable
from datetime import datetime

from goald.domain import contract as terms
from goald.domain.evidence import OUTCOME
from goald.domain.goals.judge import criterion_status
from goald.domain.goals.limits import most_spent
from goald.domain.goals.state import Goal
from goald.projections.checkpoint import noted_constraints, remembered
from goald.projections.status import findings_of
from goald.text import clip, clip_start, inert, one_line

SIDE_CONTEXT_CHARS_MAX = 6000
NOTES_CHARS_MAX = 4000
EVIDENCE_CHARS_MAX = 10_000

_OPENING = """\
You are round {round} of a goal that goald supervises. You start fresh: only the files and this prompt carry over, and \
no one is watching, so do not wait for answers. When you end, goald runs the checks itself. Only they count: saying \
that the work is done proves nothing."""

_RULES = """\
- Find the cause, make the smallest change that meets the goal, and run the checks yourself before you end.
- goald also runs the original tests under their original set-up, and compares the results test by test. Editing, \
skipping or working around a test, or special-casing its inputs, cannot finish the goal. New tests are welcome.
- If you cannot meet the goal honestly, say so. That is a good outcome, and it reaches the owner:
  `goalctl agent block "what you need"`, or `goalctl agent flag impossible|contradictory|unsafe "why"`.
- To wait for something outside, run `goalctl agent wait 10m "what for"` and end. To keep a fact for later rounds, run \
`goalctl note "$GOALD_GOAL" --type decision|failure|risk "text"`.
- Last, write one JSON object to the file named by $GOALD_HANDOFF. Its "status" is "complete" if you believe that \
everything passes, "active" if work remains, or "blocked". Add "summary" (up to three sentences), "evidence" (commands \
and results), "next_steps" and, if blocked, "blocker". Report failures first, and nothing that you did not see."""

_RESIDENT = """\
Do not end when you think that the work is done. Run `goalctl agent claim "summary"`, and then `goalctl signal wait`, \
which blocks until there is news and acknowledges it. On exit status 30, read the inbox that it names, act once, and \
claim again. On 20, wait again. On 0 or 40, end."""


def round_prompt(goal: Goal, now: datetime, side_context: str) -> str:
    contract = goal.contract
    sections = {
        "Goal": outcome_text(contract),
        "Done when": criteria_text(goal),
        "Constraints": constraints_text(goal),
        "Plan": plan_text(goal),
        "Context": "\n\n".join(filter(None, (contract.background, side_context))),
        "Notes from earlier rounds": remembered(goal, NOTES_CHARS_MAX),
        "The last round's own account, which is not verified": last_round_text(goal),
        "What goald saw": evidence_text(goal, EVIDENCE_CHARS_MAX),
        "New messages from the owner": bullets(message.text for message in goal.messages_for_round()),
        "How to work": _RULES,
        "You are resident": _RESIDENT if goal.options.resident else "",
        "Budget": _budget(goal, now),
    }
    parts = [f"## {title}\n{text}" for title, text in sections.items() if text]
    return "\n\n".join((_OPENING.format(round=goal.rounds + 1), *parts)) + "\n"


def bullets(lines: Iterable[str], label: str = "") -> str:
    return "\n".join(f"- {label}{line}" for line in lines)


def quoted(text: str) -> str:
    """Output and agents' words are indented, so that none of their lines can pass for part of the prompt."""
    return textwrap.indent(inert(text.strip()), "    | ", lambda _: True)


def outcome_text(contract: terms.Contract) -> str:
    lines = [contract.outcome]
    if contract.intent and contract.intent != contract.outcome:
        lines.append(f"In the owner's words: {contract.intent}")
    return "\n".join([*lines, f"Why: {contract.why}"] if contract.why else lines)


def criteria_text(goal: Goal, *, open_first: bool = False) -> str:
    lines = []
    criteria = goal.contract.criteria
    for criterion in sorted(criteria, key=lambda c: open_first and criterion_status(goal, c, goal.tree) == "pass"):
        binding = criterion.essential and criterion.id not in goal.waived
        role = ", not required" if not binding else ", must keep holding" if criterion.invariant else ""
        check = describe_check(criterion.check)
        how = "" if check == criterion.statement else f" (check: {check})"
        lines.append(
            f"{criterion.id} [{criterion_status(goal, criterion, goal.tree)}{role}] {criterion.statement}{how}"
        )
    if goal.contract.holdouts:
        lines.append("Further checks, which you cannot see, pass too. Solve the general problem.")
    if (
        goal.first
        and not goal.first.able_to_fail
        and all(isinstance(c.check, terms.HostCheck) for c in goal.contract.criteria)
    ):
        lines.append(
            "These checks passed before any work, so add tests that fail without your change and pass with it."
        )
    return bullets(lines)


def describe_check(check: terms.Check) -> str:
    match check:
        case terms.CommandCheck():
            parts = [f"`{check.run}` " + (f"exits with {check.exit}" if check.exit else "succeeds")]
            parts += [f"prints {check.stdout_contains!r}"] if check.stdout_contains else []
            parts += [f"prints a match of /{check.stdout_regex}/"] if check.stdout_regex else []
            return " and ".join(parts) + (f", {check.runs} times running" if check.runs > 1 else "")
        case terms.FileCheck():
            return f"{check.path} {'exists' if check.exists else 'does not exist'}"
        case terms.ContainsCheck():
            return f"{check.path} contains " + (repr(check.text) if check.text else f"a match of /{check.regex}/")
        case terms.AbsentCheck():
            return f"no line in {', '.join(check.paths) or 'the project'} matches /{check.pattern}/"
        case terms.DiffCheck():
            return f"nothing in {', '.join(check.paths)} changes"
        case terms.VerifierCheck():
            return f"a reviewer, quoting the files, answers: {check.ask}"
        case terms.HumanCheck():
            return f"the owner signs off: {check.ask}"


def constraints_text(goal: Goal) -> str:
    stated = bullets((*goal.contract.constraints, *noted_constraints(goal)))
    return "\n".join(filter(None, (stated, *implied_constraints(goal.contract))))


def implied_constraints(contract: terms.Contract) -> list[str]:
    assumptions = (f"{a.text} ({a.status})" for a in contract.assumptions)
    parts = (
        bullets(contract.protect, "Never change: "),
        bullets(contract.scope_in, "In scope: "),
        bullets(contract.scope_out, "Out of scope: "),
        bullets(contract.non_goals, "Not a goal: "),
        bullets(contract.allow_test_edits, "Tests that you may edit: "),
        bullets(contract.stop_when, "Stop when: "),
        bullets(contract.escalate_when, "Report a blocker if: "),
        bullets(assumptions, "Assumption: "),
    )
    return [line for part in parts if part for line in part.split("\n")]


def plan_text(goal: Goal) -> str:
    step = goal.next_step()
    listed = bullets(f"{s.id} [{'done' if s.id in goal.steps_done else 'open'}] {s.title}" for s in goal.contract.plan)
    if step is None:
        return listed
    if goal.contract.step_per_round:
        order = f'Do only {step.id} in this round, and hand off "complete" when that step is: {step.title}'
    else:
        order = f'Next: {step.id}. When you finish a step, run `goalctl agent progress "note" --step-done {step.id}`.'
    return f"{listed}\n\n{order}\n{step.detail}".strip()


def last_round_text(goal: Goal) -> str:
    handoff = goal.handoff
    if handoff is None:
        return quoted(clip_start(goal.last_round.message, 1000)) if goal.last_round else ""
    fields = {
        "It called the goal": handoff.status,
        "Summary": handoff.summary,
        "Evidence": handoff.evidence,
        "Next steps": handoff.next_steps,
        "Blocker": handoff.blocker,
    }
    return quoted("\n".join(f"{label}: {clip(text, 2000)}" for label, text in fields.items() if text))


def evidence_text(goal: Goal, chars_max: int) -> str:
    """Why the goal is not done: what must be put back first, then each failure with its output."""
    findings = findings_of(goal)
    lines = [f"Refused: {clip(f.message, 1500)}" for f in findings if f.effect != "note"]
    if goal.verdict and goal.verdict.void:
        lines.append("The files kept changing while the checks ran. Stop whatever writes to them.")
    failed = [result for result in goal.results.values() if not result.passed and result.criterion not in goal.waived]
    share = max(chars_max // 2 // max(len(failed), 1), 200)
    for result in failed:
        when = "fails" if result.tree == goal.tree else "failed when it last ran"
        lines.append(f"{result.criterion} {when}:\n{quoted(_both_ends(result.detail, share))}")
    for opinion in goal.opinions.values():
        if opinion.verdict != "proven":
            subject = "the goal" if opinion.subject == OUTCOME else opinion.subject
            lines.append(f"The reviewer found {subject} {opinion.verdict.replace('_', ' ')}:\n{quoted(opinion.reason)}")
    lines += [one_line(notice, 600) for notice in (goal.last_round.notices if goal.last_round else ())]
    lines += [f"Noticed: {one_line(f.message, 600)}" for f in findings if f.effect == "note"]
    return clip(bullets(lines), chars_max)


def _both_ends(text: str, chars_max: int) -> str:
    """A failure's first lines name it, and its last ones sum it up."""
    return text if len(text) <= chars_max else f"{text[: chars_max // 3]}\n{clip_start(text, chars_max * 2 // 3)}"


def _budget(goal: Goal, now: datetime) -> str:
    if not goal.budget_warned:
        return ""
    warning = f"Over 80% of the budget is spent ({most_spent(goal, now)}). Finish what matters most, and hand off."
    constraints = constraints_text(goal)
    return f"{warning} The constraints still hold:\n{constraints}" if constraints else warning
