"""Changes to a locked contract: what they mean, who may make them, and the events that make them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from goald.domain.base import Event
from goald.domain.contract import AmendClass, Assumption, CommandCheck, Contract, Criterion, Step
from goald.domain.goals import events
from goald.domain.goals.advance import withdraw
from goald.domain.goals.owner import MESSAGE_CHARS_MAX, require_text, require_unfinished
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import Locked
from goald.errors import Refused
from goald.text import one_line

_Listed = Criterion | Step | Assumption


class Change(NamedTuple):
    text: str
    amend_class: AmendClass | None = None  # None: only the owner may make it.


class Divergence(NamedTuple):
    """The contract file no longer says what was locked."""

    on_disk: str  # Its hash.
    found: Locked | None  # None if it is no valid contract.
    problem: str = ""


def changes_between(before: Contract, after: Contract) -> list[Change]:
    """A diff by meaning: layout, comments and quoting in the file make no difference."""
    changes: list[Change] = []
    for field, new in asdict(after).items():
        old = getattr(before, field)
        if old == new:
            continue
        if field in ("criteria", "plan", "assumptions"):
            changes += _list_changes(field, old, new)
        elif field == "holdouts":
            changes.append(Change("the hold-out checks changed"))
        else:
            changes += (Change(text, "budget" if field == "budget" else None) for text in _describe(field, old, new))
    return changes


def _list_changes(field: str, before: Sequence[_Listed], after: Sequence[_Listed]) -> Iterator[Change]:
    old, new = ({item.id: item for item in items} for items in (before, after))
    yield from (Change(f"{name} removed: {_show(old[name])}", _class_of(old[name])) for name in old if name not in new)
    for name, item in new.items():
        if name not in old:
            yield Change(f"{name} added: {_show(item)}", _class_of(item))
        elif old[name] != item:
            is_timeout = _without_timeout(old[name]) == _without_timeout(item)
            amend_class: AmendClass | None = "timeout" if is_timeout else _class_of(old[name]) and _class_of(item)
            yield from (Change(text, amend_class) for text in _describe(name, old[name], item))
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield Change(f"{field} reordered: {', '.join(new)}", None if field == "criteria" else "plan")


def _class_of(item: _Listed) -> AmendClass | None:
    """An assumption that is confirmed or vetoed is the owner's word, which no agent gives or takes back."""
    is_owners = isinstance(item, Criterion) or (isinstance(item, Assumption) and item.status != "assumed")
    return None if is_owners else "plan"


def _without_timeout(item: _Listed) -> _Listed:
    if isinstance(item, Criterion) and isinstance(item.check, CommandCheck):
        return replace(item, check=replace(item.check, timeout_s=0))
    return item


def _describe(name: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, msgspec.Struct) and isinstance(new, type(old)):
        for field, value in asdict(new).items():
            yield from _describe(f"{name}.{field}", getattr(old, field), value)
    elif old != new:
        yield f"{name}: {_show(old)} -> {_show(new)}"


def _show(value: object) -> str:
    return one_line(msgspec.json.encode(value).decode(), 1000)


def amend(
    goal: Goal, locked: Locked, why: str, expected_lock: str | None, *, except_for: str = "", reverts: bool = False
) -> list[Event]:
    _require_amendable(goal, why, expected_lock)
    if locked == goal.locked:
        return []
    changes = tuple(change.text for change in changes_between(goal.contract, locked.contract))
    # A limit that the amendment leaves alone keeps what the command line or a top-up made it.
    old_limits, new_limits = asdict(goal.contract.budget), asdict(locked.contract.budget)
    budget = replace(goal.budget, **{name: limit for name, limit in new_limits.items() if limit != old_limits[name]})
    outdated = [
        events.DecisionClosed(name, "withdrawn", "The contract has changed.")
        for name, decision in goal.decisions.items()
        if name != except_for and decision.kind != "question"
    ]
    recorded: list[Event] = [*outdated, events.ContractAmended(locked, why, changes, reverts)]
    if budget != goal.budget:
        recorded.append(events.BudgetChanged(budget))
    if goal.status == "draft":
        recorded.append(events.DecisionOpened("launch", f"Start this goal? {locked.contract.outcome}"))
    if goal.status == "needs-decision":
        recorded.append(events.GoalResumed())
    if goal.attempt and goal.attempt.role == "reviewer" and not goal.stopping:
        recorded.append(events.AttemptStopRequested(goal.attempt.number, "owner"))
    return recorded


def _require_amendable(goal: Goal, why: str, expected_lock: str | None) -> None:
    require_unfinished(goal)
    require_text(why, "reason", MESSAGE_CHARS_MAX)
    if expected_lock is not None and (len(expected_lock) < 8 or not goal.locked.lock.startswith(expected_lock)):
        message = f"{goal.id} is locked as {goal.locked.lock[:12]}, not {expected_lock[:12]}."
        raise Refused("wrong-lock", message, "Read the current contract, and make your change to that.")


def revert(goal: Goal) -> list[Event]:
    if not goal.earlier:
        raise Refused("nothing-to-revert", f"{goal.id} has no amendment to revert.", f"See goalctl log {goal.id}")
    return amend(goal, goal.earlier[-1], "Reverted by the owner.", None, reverts=True)


def propose(goal: Goal, locked: Locked, why: str, expected_lock: str | None) -> list[Event]:
    """An agent's change applies at once if the contract allows its every part; otherwise the owner is asked."""
    _require_amendable(goal, why, expected_lock)
    changes = changes_between(goal.contract, locked.contract)
    if not changes:
        return []
    if goal.status == "draft":
        message = f"{goal.id} is a draft, and the owner's answer must be about the contract that they were shown."
        raise Refused("draft", message, "Change the file, and draft the goal again.")
    if goal.status != "needs-decision" and _is_in_policy(goal, changes):
        return amend(goal, locked, why, expected_lock)
    text = "\n".join((one_line(why, MESSAGE_CHARS_MAX), *(change.text for change in changes)))
    earlier = withdraw(goal, ("amendment",), "A newer proposal replaces it.")
    return [*earlier, events.DecisionOpened("amendment", text, proposal=locked)]


def compare_with_disk(goal: Goal, divergence: Divergence | None) -> list[Event]:
    if divergence is None:
        return withdraw(goal, ("divergence",), "The file matches the lock again.")
    on_disk, found, problem = divergence
    if any(decision.on_disk == on_disk for decision in goal.decisions.values()):
        return []
    changes = changes_between(goal.contract, found.contract) if found else []
    if found and "recover" in goal.contract.autonomy.amend and _is_in_policy(goal, changes):
        return amend(goal, found, "Adopted an edit on disk that the contract allows.", None)
    lines = [change.text for change in changes] or [problem or "Only its layout or comments changed."]
    text = "\n".join((f"{goal.source} differs from the locked contract.", *lines))
    earlier = withdraw(goal, ("divergence",), "The file has changed again.")
    return [*earlier, events.DecisionOpened("divergence", text, proposal=found, on_disk=on_disk)]


def _is_in_policy(goal: Goal, changes: Sequence[Change]) -> bool:
    return all(change.amend_class in goal.contract.autonomy.amend for change in changes)
