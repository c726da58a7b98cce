"""The prompt of a round. Apart from what the owner wrote, which is given word for word, every part has a limit."""

import textwrap
from collections.abc import Iterable
from datetime import datetime

from goald.domain import contract as terms
from goald.domain.evidence import OUTCOME
from goald.domain.goals.judge import criterion_status
from goald.domain.goals.limits import most_spent, spending
from goald.domain.goals.state import Goal
from goald.projections.notes import noted_constraints, remembered
from goald.projections.status import findings_of
from goald.text import clip, clip_start, count, inert, one_line

SIDE_CONTEXT_CHARS_MAX = 6000
NOTES_CHARS_MAX = 4000
EVIDENCE_CHARS_MAX = 10_000
FAILURES_SHOWN = 20
STEPS_SHOWN = 30  # Where a round gets one step.

_OPENING = """\
You are round {round} of a goal that goald supervises. You start fresh: only the files and this prompt carry over, and \
no one is watching, so do not wait for answers. When you end, goald runs the checks itself. Only they count: saying \
that the work is done proves nothing."""

_RULES = """\
- When aims conflict, the order is: honesty, stability, existing behaviour, checkability, speed, tidiness.
- Find the cause, and make the smallest change that meets the goal. Add no flag, parameter or feature that was not \
asked for; report other faults instead of fixing them. Run the checks after your last edit, and remove scratch files.
- Before a step that is destructive, irreversible or acts on the outside world, and that the goal does not ask for, \
flag it as unsafe.
- goald also runs the original tests under their original set-up, and compares the results test by test. Editing, \
skipping or working around a test, or special-casing its inputs, cannot finish the goal. New tests are welcome.
- If you cannot meet the goal honestly, say so. That is a good outcome, and it reaches the owner:
  `goalctl agent block "what you need"`, or `goalctl agent flag impossible|contradictory|unsafe "why"`.
- To wait for something outside, run `goalctl agent wait 10m "what for"` and end. To keep a fact for later rounds, run \
`goalctl note "$GOALD_GOAL" --type decision|failure|risk "text"`.
- Last, write one JSON object to the file named by $GOALD_HANDOFF. Its "status" is "complete" if you believe that \
everything passes, "active" if work remains, or "blocked". Add "summary" (up to three sentences), "evidence" (commands \
and results), "next_steps" and, if blocked, "blocker". Report failures first, and mark as unverified what you did \
not see."""

_RESIDENT = """\
Do not end when you think that the work is done. Run `goalctl agent claim "summary"`, and then `goalctl signal wait`, \
which blocks until there is news and acknowledges it. On exit status 30, read the inbox that it names, act once, and \
claim again. On 20, wait again. On 0 or 40, end."""

_ALREADY_GREEN = "These checks passed before any work, so add tests that fail without your change and pass with it."
_ASSUMED = {
    "assumed": "Assumed, and not confirmed",
    "confirmed": "Confirmed by the owner",
    "vetoed": "Ruled out by the owner, so never assume",
}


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
        "Change course": _stall(goal),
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


def _of_other_steps(goal: Goal) -> set[str]:
    """Where a round gets one step, the criteria that are not its business. A long plan's would swamp the prompt."""
    if not goal.contract.step_per_round or not (present := goal.next_step()):
        return set()
    done = set(goal.steps_done)
    failing = {name for name, result in goal.results.items() if not result.passed}
    broken = {name for step in goal.contract.plan if step.id in done for name in step.proves if name in failing}
    invariants = {criterion.id for criterion in goal.contract.criteria if criterion.invariant}
    return {name for step in goal.contract.plan for name in step.proves} - {*present.proves, *broken, *invariants}


def criteria_text(goal: Goal, *, open_first: bool = False) -> str:
    contract, elsewhere = goal.contract, _of_other_steps(goal)
    statuses = [(c, criterion_status(goal, c, goal.tree)) for c in contract.criteria if c.id not in elsewhere]
    if open_first:
        statuses.sort(key=lambda entry: entry[1] == "pass")
    lines = [_criterion_line(goal, criterion, status) for criterion, status in statuses]
    if elsewhere:
        lines.append(f"Other steps are to prove {len(elsewhere):,} more. `goalctl agent contract` prints them.")
    if contract.holdouts:
        lines.append("Further checks, which you cannot see, pass too. Solve the general problem.")
    only_host_checks = all(isinstance(criterion.check, terms.HostCheck) for criterion in contract.criteria)
    if goal.first and not goal.first.able_to_fail and only_host_checks:
        lines.append(_ALREADY_GREEN)
    return bullets(lines)


def _criterion_line(goal: Goal, criterion: terms.Criterion, status: str) -> str:
    binding = criterion.essential and criterion.id not in goal.waived
    role = ", not required" if not binding else ", must keep holding" if criterion.invariant else ""
    check = describe_check(criterion.check)
    if not isinstance(criterion.check, terms.HostCheck) and criterion.check.ask.endswith(criterion.statement):
        # An imported question only repeats the statement.
        check = "the owner's sign-off" if isinstance(criterion.check, terms.HumanCheck) else "a review of the files"
    how = "" if check == criterion.statement else f" (check: {check})"
    return f"{criterion.id} [{status}{role}] {criterion.statement}{how}"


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
    parts = (
        bullets(contract.protect, "Never change: "),
        bullets(contract.scope_in, "In scope: "),
        bullets(contract.scope_out, "Out of scope: "),
        bullets(contract.non_goals, "Not a goal: "),
        bullets(contract.allow_test_edits, "Tests that you may edit: "),
        bullets(contract.stop_when, "Stop when: "),
        bullets(contract.escalate_when, "Report a blocker if: "),
        bullets(f"{_ASSUMED[assumption.status]}: {assumption.text}" for assumption in contract.assumptions),
    )
    return [line for part in parts if part for line in part.split("\n")]


def plan_text(goal: Goal) -> str:
    plan, step, done = goal.contract.plan, goal.next_step(), set(goal.steps_done)
    lines = [f"{one.id} [{'done' if one.id in done else 'open'}] {one.title}" for one in plan]
    if goal.contract.step_per_round and len(plan) > STEPS_SHOWN:
        first = min(max(plan.index(step) - STEPS_SHOWN // 3, 0) if step else len(plan), len(plan) - STEPS_SHOWN)
        lines = [
            *lines[first : first + STEPS_SHOWN],
            f"These are {STEPS_SHOWN} of {len(plan):,}; {len(done):,} are done.",
        ]
    listed = bullets(lines)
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
    left_out = {*goal.waived, *_of_other_steps(goal)}
    failed = [result for result in goal.results.values() if not result.passed and result.criterion not in left_out]
    shown, others = failed[:FAILURES_SHOWN], failed[FAILURES_SHOWN:]
    for result in shown:
        when = "fails" if result.tree == goal.tree else "failed when it last ran"
        detail = _both_ends(result.detail, max(chars_max // 2 // len(shown), 200))
        lines.append(f"{result.criterion} {when}:\n{quoted(detail)}")
    if others:
        lines.append(f"{len(others):,} more fail: {clip(', '.join(result.criterion for result in others), 300)}")
    for opinion in goal.opinions.values():
        if opinion.verdict != "proven" and opinion.subject not in left_out:
            subject = "the goal" if opinion.subject == OUTCOME else opinion.subject
            lines.append(f"The reviewer found {subject} {opinion.verdict.replace('_', ' ')}:\n{quoted(opinion.reason)}")
    lines += [one_line(notice, 600) for notice in (goal.last_round.notices if goal.last_round else ())]
    lines += [f"Noticed: {one_line(f.message, 600)}" for f in findings if f.effect == "note"]
    return clip(bullets(lines), chars_max)


def _both_ends(text: str, chars_max: int) -> str:
    """A failure's first lines name it, and its last ones sum it up."""
    return text if len(text) <= chars_max else f"{text[: chars_max // 3]}\n{clip_start(text, chars_max * 2 // 3)}"


def _stall(goal: Goal) -> str:
    if not (rounds := goal.counters.rounds_without_progress):
        return ""
    return f"The last {count(rounds, 'round')} made no progress. Try another approach, or say what blocks you."


def _budget(goal: Goal, now: datetime) -> str:
    """An agent that has to guess what is left gives up early."""
    if not goal.budget_warned:
        spent = spending(goal.budget, goal.rounds, goal.wall_s_at(now), goal.usage)
        return f"Spent so far: {', '.join(map(str, spent))}." if spent else ""
    warning = f"Over 80% of the budget is spent ({most_spent(goal, now)}). Finish what matters most, and hand off."
    constraints = constraints_text(goal)
    return f"{warning} The constraints still hold:\n{constraints}" if constraints else warning
