"""What keeps a wave from starting further attempts: its budget, and its providers."""

from datetime import datetime

from goald.domain.attempts import Usage
from goald.domain.base import World
from goald.domain.goals.limits import ROUNDS_BACKSTOP, Spent, failed_too_often, spending
from goald.domain.goals.terms import AgentChoice
from goald.domain.providers import limited_until
from goald.domain.waves.events import REVIEWER
from goald.domain.waves.state import Tries, Wave

ROUNDS_PER_AGENT_BACKSTOP = 10


def rounds_max(wave: Wave) -> int:
    return wave.budget.rounds or max(ROUNDS_BACKSTOP, ROUNDS_PER_AGENT_BACKSTOP * len(wave.seats))


def overspent(wave: Wave, now: datetime, running: Usage | None = None) -> Spent | None:
    """A limit that also ends the attempts that are running. The limit on rounds only keeps new ones from starting."""
    parts = spending(wave.budget, 0, wave.wall_s_at(now), wave.usage + running if running else wave.usage)
    return next((part for part in parts if part.used >= part.limit), None)


def spent_limit(wave: Wave, now: datetime) -> Spent | None:
    rounds = Spent("rounds", wave.rounds, rounds_max(wave))
    return rounds if rounds.used >= rounds.limit else overspent(wave, now)


def tries_of(wave: Wave, agent: str) -> Tries:
    return wave.review_tries if agent == REVIEWER else wave.seats[agent].tries


def gave_up(wave: Wave, agent: str) -> str:
    """Why the agent is not tried again, if it is not."""
    tries = tries_of(wave, agent)
    last = tries.last
    return failed_too_often(agent or "The reviewer", tries.failures, last.failure, last.notices) if last else ""


def executor_for(wave: Wave, agent: str, world: World, now: datetime) -> AgentChoice | datetime:
    """The first that is at no limit, or else when the first of them is free."""
    reviewer = wave.terms.options.reviewer
    choices = (reviewer,) if agent == REVIEWER and reviewer else wave.terms.executors[agent]
    limits = [limited_until(world, choice, now) for choice in choices]
    return choices[limits.index(None)] if None in limits else min(filter(None, limits))
