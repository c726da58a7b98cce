"""What the owner may choose for each kind of decision, and what follows from the choice."""

from goald.domain.base import Event, World
from goald.domain.goals import amendments, events, owner
from goald.domain.goals.advance import move
from goald.domain.goals.events import Choice, DecisionKind
from goald.domain.goals.state import Goal
from goald.errors import Invalid, Refused

_SIGN: dict[Choice, str] = {"accept": "sign it off, for this exact tree", "reject": "send it back with your comment"}
_GO_ON: dict[Choice, str] = {
    "accept": "go on",
    "answer": "go on, with your message",
    "reject": "end the goal as failed",
}
CHOICES: dict[DecisionKind, dict[Choice, str]] = {
    "launch": {"accept": "start the goal", "reject": "cancel it"},
    "sign-off": _SIGN,
    "unproven": _SIGN,
    "test-edits": {**_SIGN, "accept": "allow these edits, for this exact tree"},
    "amendment": {"accept": "lock the new contract", "reject": "keep the contract, and tell the agent why"},
    "divergence": {
        "adopt": "lock the file as it is on disk",
        "restore": "write the locked text back to the file",
        "leave": "go on under the locked text, and leave the file alone",
    },
    "question": {"answer": "send your answer", "accept": "answer yes", "reject": "answer no"},
    "impossible": {
        "accept": "agree, and end the goal as failed",
        "reject": "go on, with your comment",
        "answer": "go on, with your message",
    },
    "baseline": {
        "accept": "go on, and do not hold these invariants against the agent",
        "answer": "go on, with your message; the agent must turn them green",
        "reject": "end the goal as failed",
    },
    "budget": {"reject": "end the goal as failed"},
    "stalled": _GO_ON,
    "blocked": _GO_ON,
    "rejections": _GO_ON,
    "provider": _GO_ON,
}


def settle(goal: Goal, name: str, choice: Choice, text: str, world: World) -> list[Event]:
    decision = goal.decisions.get(name)
    if decision is None:
        raise Refused("decision-closed", f"The decision {name} is no longer open.", "See goalctl decide")
    _require_choice(goal, decision, choice, text)
    closed = events.DecisionClosed(name, choice, text)
    if decision.kind == "launch" and choice == "reject":
        return [closed, *move(goal, "cancelled", detail=text)]
    if choice == ("accept" if decision.kind == "impossible" else "reject") and _ends_goal(decision.kind):
        return [closed, *move(goal, "failed", decision.kind, text or decision.text)]
    if decision.blocking:
        owner.require_free_tree(world, goal.workspace, goal.stream)
    if decision.kind == "launch":
        return [closed, *move(goal, "queued")]
    told = _tell_agent(decision, choice, text)
    if decision.proposal and choice in ("accept", "adopt"):
        why = text or decision.text.partition("\n")[0]
        return [closed, *amendments.amend(goal, decision.proposal, why, None, except_for=name), *told]
    if decision.tree or not decision.blocking or goal.attempt:
        return [closed, *told]
    return [events.GoalResumed(), closed, *told]


def _ends_goal(kind: DecisionKind) -> bool:
    return kind in ("impossible", "baseline", "budget", "stalled", "blocked", "rejections", "provider")


def _require_choice(goal: Goal, decision: events.DecisionOpened, choice: Choice, text: str) -> None:
    if decision.kind == "budget" and choice != "reject":
        raise Refused("budget-spent", decision.text, f"Add to it, for example: goalctl resume {goal.id} --rounds 5")
    if choice not in CHOICES[decision.kind]:
        message = f"A decision of the kind {decision.kind} cannot be settled with {choice}."
        raise Invalid("wrong-choice", message, f"Choose {' or '.join(CHOICES[decision.kind])}.")
    if choice == "adopt" and decision.proposal is None:
        raise Refused("not-adoptable", "The file on disk is not a valid contract.", "Choose restore or leave.")
    if text or choice == "answer":
        owner.require_text(text, "answer", owner.MESSAGE_CHARS_MAX)


def _tell_agent(decision: events.DecisionOpened, choice: Choice, text: str) -> list[Event]:
    if decision.kind == "question":
        answer = {"accept": "Yes. ", "reject": "No. "}.get(choice, "") + text
        return [events.OwnerSteered(f"You asked: {decision.text[:500]}\nThe answer: {answer}".strip())]
    if choice == "reject":
        what = " ".join((decision.kind, *decision.about))
        return [events.OwnerSteered(f"The owner rejected this ({what}): {text or decision.text[:2000]}")]
    return [events.OwnerSteered(text)] if text else []
