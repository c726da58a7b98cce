"""The owner's commands to a wave. Each returns the events to record, or refuses."""

from datetime import datetime

from msgspec.structs import replace

from goald.domain.base import Event, World
from goald.domain.contract import Budget
from goald.domain.goals.limits import spending, topped_up
from goald.domain.lifecycle import FINAL, STOPPED
from goald.domain.waves import events
from goald.domain.waves.limits import rounds_max
from goald.domain.waves.plan import Stage
from goald.domain.waves.state import Wave
from goald.domain.waves.stops import move
from goald.errors import Invalid, Refused
from goald.text import clip, did_you_mean

BUNDLES_MAX = 1000
RERUNS_MAX = 100


def require_open(wave: Wave) -> None:
    if wave.status in FINAL:
        raise Refused("finished", f"{wave.id} has ended: it is {wave.status}.", f"See goalctl status {wave.id}")


def require_agent(wave: Wave, name: str) -> str:
    """Its id as the wave file spells it."""
    found = name if name in wave.seats else next((known for known in wave.seats if known.lower() == name.lower()), None)
    if found is None:
        hint = f"{did_you_mean(name, list(wave.seats))}Its agents: {clip(', '.join(wave.seats), 300)}"
        raise Invalid("no-such-agent", f"{wave.id} has no agent {clip(name, 80)!r}.", hint)
    return found


def open_in_lane(world: World, project: str, lane: str) -> list[Wave]:
    waves = (wave for wave in world.unfinished(Wave) if (wave.project, wave.plan.lane) == (project, lane))
    return sorted((wave for wave in waves if wave.status not in FINAL), key=lambda wave: wave.plan.number)


def create(world: World, created: events.WaveCreated, base: str) -> list[Event]:
    """A lane's waves run in order: this one queues behind an earlier one that is at work."""
    others = open_in_lane(world, created.project, created.plan.lane)
    if not others:
        return [created] if created.after else [created, events.WaveAdmitted(base)]
    for wave in others:
        if wave.plan.number == created.plan.number and (wave.lock, wave.contract) != (created.lock, created.contract):
            what = "its file differs" if wave.lock != created.lock else "its checks or proof options differ"
            hint = f"To go on, run it as it was. To start afresh with the change, first: goalctl cancel {wave.id}"
            raise Refused("wave-changed", f"{wave.id} is still {wave.status}, and {what} from what was locked.", hint)
    last = others[-1]
    hint = f"Finish it (goalctl status {last.id}), end it with goalctl cancel {last.id}, or pass another --lane."
    if last.plan.number >= created.plan.number or last.status in STOPPED:
        raise Refused("lane-busy", f"A lane runs its waves in order, and {last.id} is still {last.status}.", hint)
    return [replace(created, after=last.stream)]


def pause(wave: Wave) -> list[Event]:
    require_open(wave)
    return [] if wave.status in STOPPED else move(wave, "paused")


def cancel(wave: Wave) -> list[Event]:
    if wave.status == "cancelled":
        return []
    require_open(wave)
    return move(wave, "cancelled")


def resume(wave: Wave, extra: Budget, now: datetime, terms: events.Terms | None = None) -> list[Event]:
    if wave.status == "done":
        return []  # It goes on by itself once its way is clear, so it may have closed a moment ago.
    require_open(wave)
    used = (wave.rounds, wave.wall_s_at(now), wave.usage)
    budget = topped_up(wave.budget, extra, *used)
    limits = spending(replace(budget, rounds=budget.rounds or rounds_max(wave)), *used)
    if wave.reason == "budget" and (spent := next((part for part in limits if part.used >= part.limit), None)):
        hint = f"Add to it: goalctl resume {wave.id} --{spent.flag} AMOUNT"
        raise Refused("budget-spent", f"The budget of {wave.id} is spent: {spent}.", hint)
    terms = terms or wave.terms
    changed: list[Event] = [] if (terms, budget) == (wave.terms, wave.budget) else [events.TermsChanged(terms, budget)]
    if wave.status in STOPPED:
        return [*changed, events.WaveResumed(), *move(wave, "queued")]
    return changed or ([events.WaveResumed()] if wave.status == "waiting" else [])


def request_rerun(wave: Wave, agents: tuple[str, ...], stage: Stage | None, reason: str) -> list[Event]:
    require_open(wave)
    if not agents and stage not in wave.parts:
        hint = f"Give --agent ID, or --stage with one of {', '.join(wave.parts)}."
        raise Invalid("what-to-rerun", f"{wave.id} has no stage {stage}." if stage else "Say what to run again.", hint)
    if len(wave.reruns) >= RERUNS_MAX:
        raise Refused("too-many-reruns", f"{RERUNS_MAX} reruns are already waiting.", "See goalctl wave rerun get")
    named = tuple(dict.fromkeys(require_agent(wave, agent) for agent in agents))
    return [events.RerunRequested(named, None if named else stage, reason)]


def clear_reruns(wave: Wave) -> list[Event]:
    return [events.RerunEnded(name, applied=False) for name in wave.reruns]


def require_active_bundle(wave: Wave, name: str) -> events.BundleRegistered:
    require_open(wave)
    if name not in wave.bundles:
        raise Invalid("no-such-bundle", f"{wave.id} has no bundle {clip(name, 80)!r}.", "See goalctl wave proof get")
    if (state := wave.bundles[name].state) != "active":
        raise Refused("bundle-ended", f"The bundle {name} is already {state}.", "Register a new one.")
    return wave.bundles[name].registered


def register_bundle(wave: Wave, bundle: events.BundleRegistered) -> list[Event]:
    require_open(wave)
    agent = wave.agent(bundle.agent)
    if not agent.implements:
        message = f"{agent.id} has the role {agent.role}, for which no bundle can stand in."
        raise Invalid("not-an-implementer", message, f"Run it again: goalctl wave rerun --agent {agent.id}")
    if foreign := [each.component for each in bundle.components if each.component not in agent.components]:
        hint = f"Its components: {', '.join(agent.components) or 'none'}"
        raise Invalid("no-such-component", f"{agent.id} does not own the component {clip(foreign[0], 80)}.", hint)
    if bundle.supersedes and require_active_bundle(wave, bundle.supersedes).agent != agent.id:
        raise Invalid("other-agent", f"The bundle {bundle.supersedes} is not {agent.id}'s.", "Leave --agent out.")
    if len(wave.bundles) >= BUNDLES_MAX:
        raise Refused("too-many-bundles", f"{wave.id} has {BUNDLES_MAX:,} bundles, which is the limit.")
    return [bundle]


def revoke_bundle(wave: Wave, name: str) -> list[Event]:
    require_active_bundle(wave, name)
    return [events.BundleRevoked(name)]
