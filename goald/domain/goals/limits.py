"""Budgets, and the other reasons for which a goal stops asking for rounds."""

from datetime import datetime
from typing import NamedTuple

from goald.domain.attempts import Failure, Usage
from goald.domain.contract import Budget
from goald.domain.goals.events import DecisionOpened
from goald.domain.goals.state import Goal
from goald.text import count, one_line
from goald.units import format_duration, format_tokens

ROUNDS_BACKSTOP = 200
ROUNDS_WITHOUT_PROGRESS_MAX = 3
ROUNDS_WITHOUT_GREEN_MAX = 15
BLOCKER_REPEATS_MAX = 2
FAILURES_MAX = {"usage-limit": 30, "outage": 14, "login": 1, "setup": 1}
OTHER_FAILURES_MAX = 3


class Spent(NamedTuple):
    flag: str  # The option that raises this limit.
    used: float
    limit: float

    def __str__(self) -> str:
        match self.flag:
            case "rounds":
                return f"{self.used:.0f} of {count(int(self.limit), 'round')}"
            case "wall":
                return f"{format_duration(self.used)} of {format_duration(self.limit)}"
            case "tokens":
                return f"{format_tokens(self.used)} of {format_tokens(self.limit)} tokens"
        return f"${self.used:.2f} of ${self.limit:.2f}"


def spending(budget: Budget, rounds: int, wall_s: float, usage: Usage) -> list[Spent]:
    parts = (
        ("rounds", rounds, budget.rounds),
        ("wall", wall_s, budget.wall_s),
        ("tokens", usage.tokens, budget.tokens),
        ("cost", usage.cost_usd or 0, budget.cost_usd),
    )
    return [Spent(flag, used, limit) for flag, used, limit in parts if limit is not None]


def most_spent(goal: Goal, now: datetime, running: Usage | None = None) -> Spent:
    """The limit that is nearest, counting what a running attempt has used."""
    parts = spending(goal.budget, goal.rounds, goal.wall_s_at(now), goal.usage + running if running else goal.usage)
    if goal.budget.rounds is None:
        parts.append(Spent("rounds", goal.rounds, ROUNDS_BACKSTOP))
    return max(parts, key=lambda part: part.used / part.limit)


def is_exhausted(goal: Goal, now: datetime, running: Usage | None = None) -> bool:
    spent = most_spent(goal, now, running)
    return spent.used >= spent.limit or bool(goal.cut_off)


def topped_up(budget: Budget, extra: Budget, rounds: int, wall_s: float, usage: Usage) -> Budget:
    """Adds to each limit that `extra` names. An overshoot is not taken out of what is added."""

    def add(limit: float | None, used: float, more: float | None) -> float | None:
        return limit if more is None else max(limit or 0, used) + more

    rounds_max, tokens_max = add(budget.rounds, rounds, extra.rounds), add(budget.tokens, usage.tokens, extra.tokens)
    return Budget(
        rounds=None if rounds_max is None else int(rounds_max),
        wall_s=add(budget.wall_s, wall_s, extra.wall_s),
        tokens=None if tokens_max is None else int(tokens_max),
        cost_usd=add(budget.cost_usd, usage.cost_usd or 0, extra.cost_usd),
    )


def failed_too_often(who: str, failures: int, last: Failure | None, notices: tuple[str, ...]) -> str:
    """Why it is not tried again after this many spoiled attempts in a row, if it is not."""
    if failures < (FAILURES_MAX[last.kind] if last else OTHER_FAILURES_MAX):
        return ""
    cause = last.message if last else " ".join(notices) or "its process was ended from outside"
    return f"{who} failed {count(failures, 'time')}, and no round was charged: {one_line(cause, 600)}"


def provider_stop(goal: Goal) -> DecisionOpened | None:
    ended, who = goal.last_attempt, "Could not verify: the reviewer" if goal.unjudged else "The agent"
    why = failed_too_often(who, goal.counters.failures, ended.failure, ended.notices) if ended else ""
    return DecisionOpened("provider", why) if why else None


def limit_stop(goal: Goal, now: datetime) -> DecisionOpened | None:
    counters = goal.counters
    in_the_way = goal.judged.criteria if goal.judged else ()
    still = f" Not proved: {', '.join(in_the_way)}." if in_the_way else ""
    if is_exhausted(goal, now):
        why = goal.cut_off or f"The budget is spent: {most_spent(goal, now)}."
        return DecisionOpened("budget", why + still, in_the_way)
    if counters.blocker and counters.blocker_repeats >= BLOCKER_REPEATS_MAX:
        blocker = goal.handoff.blocker or goal.handoff.summary if goal.handoff else ""
        return DecisionOpened("blocked", f"The same blocker twice running: {one_line(blocker, 600)}", in_the_way)
    rejections_max = goal.contract.verification.max_rejections
    if refused := tuple(name for name, times in counters.rejections.items() if times >= rejections_max):
        text = f"The agent's claim was refused {count(rejections_max, 'time')} over {', '.join(refused)}."
        return DecisionOpened("rejections", text, refused)
    noticed = "".join(f" {notice}" for notice in goal.last_round.notices) if goal.last_round else ""
    if counters.rounds_without_progress >= ROUNDS_WITHOUT_PROGRESS_MAX and goal.contract.autonomy.on_stall == "pause":
        text = f"{counters.rounds_without_progress} rounds in a row made no progress.{still}{noticed}"
        return DecisionOpened("stalled", text, in_the_way)
    if counters.rounds_without_green >= ROUNDS_WITHOUT_GREEN_MAX:
        text = f"{counters.rounds_without_green} rounds in a row turned nothing green.{still}{noticed}"
        return DecisionOpened("stalled", text, in_the_way)
    return None
