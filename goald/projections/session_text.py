"""What hooks say to a session's agent, and to the person who watches it."""

from goald.domain.goals.events import GoalCreated
from goald.domain.goals.limits import most_spent
from goald.domain.goals.state import Goal, decision_id
from goald.domain.lifecycle import FINAL
from goald.projections.prompt import bullets, constraints_text, describe_check, evidence_text, plan_text
from goald.projections.status import next_commands
from goald.sessions.replies import reply_for
from goald.text import clip, count, inert, one_line
from goald.units import format_duration, format_spend

CONTEXT_CHARS_MAX = 9500  # The CLIs cut what is longer than 10,000.
MESSAGES_CHARS_MAX = 4700  # Room for the longest one.
NOTICE_CHARS_MAX = 6000
_WAY_OUT = (
    "Fix the cause, and leave the checks and tests as they are. If you cannot meet the goal honestly, say so with "
    "goald's block or flag tool, or with `goalctl agent block` or `goalctl agent flag`."
)


def launch_question(created: GoalCreated) -> str:
    """Everything that accepting would run or allow, in full: the agent's own account of it is not to be trusted."""
    contract, options, budget = created.locked.contract, created.options, created.budget
    spend = format_spend(budget.wall_s, budget.tokens, budget.cost_usd)
    criteria = [
        f"{c.id}{'' if c.essential else ' (not required)'}: {describe_check(c.check)}" for c in contract.criteria
    ]
    terms = {
        "Hold-out checks": "; ".join(contract.holdouts),
        "Protected": ", ".join(contract.protect) or "nothing",
        "Not goals": "; ".join(contract.non_goals),
        "Assumed for you": "; ".join(a.text for a in contract.assumptions if a.status == "assumed"),
        "Budget": ", ".join([count(budget.rounds, "round"), *spend] if budget.rounds else spend),
        "The reviewer may also read": ", ".join(contract.verification.read),
        "Tests that the agent may edit": ", ".join(contract.allow_test_edits),
        "The agent may itself amend": ", ".join(contract.autonomy.amend),
        "goald is to run rounds of": options.agent.provider if options.agent else "",
        "Reviewer": options.reviewer.provider if options.reviewer else "none",
        "Set-up command": options.setup,
        "Sandbox": "" if options.sandbox == "goald" else "none of goald's",
        "Also writable": ", ".join(options.writable),
        "Once proved": f"push, and open a draft pull request; then: {options.ship}" if options.draft_pr else "",
        "Contract": created.source and f"{created.source}, lock {created.locked.lock[:12]}",
    }
    lines = [*criteria, *(f"{label}: {text}" for label, text in terms.items() if text)]
    listed = bullets(line.replace("\n", "\n  ") for line in lines)
    return f"Start this goal? {one_line(contract.outcome, 1000)}\n{listed}"


def how_to_accept(goal: Goal) -> str:
    name = next(decision_id(decision) for decision in goal.decisions.values() if decision.kind == "launch")
    reply, elsewhere = reply_for("accept", name), f"goalctl decide {name} accept"
    return f"To start it, reply with exactly these words: {reply}\nOr run, in a terminal of your own: {elsewhere}"


def standing(goal: Goal) -> str:
    """For the person: why the agent may stop."""
    if goal.status == "draft":
        question = next(decision.text for decision in goal.decisions.values() if decision.kind == "launch")
        cut = "\nIt is too long to show here: read it with goalctl decide." if len(question) > NOTICE_CHARS_MAX else ""
        return f"goald: {goal.id} is a draft. {inert(clip(question, NOTICE_CHARS_MAX))}{cut}\n{how_to_accept(goal)}"
    if goal.status == "done":
        return f"goald: {goal.id} is proved done. See goalctl report {goal.id}"
    status = goal.status + (f" ({goal.reason})" if goal.reason else "")
    text = f"goald: {goal.id} is {status}, and is not proved. {one_line(goal.detail, 600)}".strip()
    return text if goal.status in FINAL else f"{text}\nIn a terminal of your own: {'; or '.join(next_commands(goal))}"


def messages_text(messages: list[str]) -> str:
    return f"New messages from the goal's owner:\n{bullets(messages)}" if messages else ""


def refusal(goal: Goal, work_tree: str | None, messages: list[str]) -> str:
    """For the agent: why it may not stop. `work_tree` is where the session is."""
    in_the_way = ", ".join(goal.judged.criteria) if goal.judged else ""
    opening = f"goald: the goal {goal.id} is not proved, so your turn goes on. {one_line(goal.contract.outcome, 300)}"
    waited = format_duration((goal.wait.until - goal.wait.at).total_seconds()) if goal.wait else ""
    parts = [
        opening,
        f"Your wait of {waited} is over." if waited else "",
        f"The checks run in {goal.workspace}, so the work must be there." if work_tree != goal.workspace else "",
        messages_text(messages),
        f"In the way after {count(goal.rounds, 'turn')}: {clip(in_the_way, 200)}." if in_the_way else "",
        evidence_text(goal, 3500),
        _WAY_OUT,
        clip(plan_text(goal), 1500),
    ]
    if goal.budget_warned:
        spent = most_spent(goal, goal.updated_at)
        parts += [f"Over 80% of the budget is spent ({spent}). The constraints still hold.", constraints_text(goal)]
    return clip("\n".join(filter(None, parts)), CONTEXT_CHARS_MAX)
