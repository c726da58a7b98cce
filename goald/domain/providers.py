"""A provider's usage limit is the account's, so one that a goal or a wave has met holds all the others too."""

from datetime import datetime

from goald.domain.base import World
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import AgentChoice
from goald.domain.waves.state import Wave

MET_ELSEWHERE = "Another goal or wave has met this provider's limit."


def limited_until(world: World, agent: AgentChoice, now: datetime) -> datetime | None:
    users: list[Goal | Wave] = [*world.unfinished(Goal), *world.unfinished(Wave)]
    times = (user.limited_until.get(agent.provider) for user in users)
    return max((time for time in times if time and time > now), default=None)
