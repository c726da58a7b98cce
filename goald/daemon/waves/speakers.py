"""Which wave a call means, and who in it is speaking. What a caller says about itself counts for nothing."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from goald.daemon.effects.redaction import Redactor
from goald.daemon.methods.registry import Call, Target
from goald.domain.base import OWNER, Event
from goald.domain.lifecycle import FINAL
from goald.domain.waves.events import REVIEWER
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.journal.index import Applied
from goald.text import clip

WAVES_SEARCHED_MAX = 2000
WaveNumber = Annotated[int, Meta(ge=0, lt=10**9)]


class WaveTarget(Target, kw_only=True):
    """A wave by its id, or by its number and lane. By default the caller's own, or the only one that is open."""

    wave: WaveNumber | None = None
    lane: str | None = None


def find_wave(call: Call, params: WaveTarget) -> Wave:
    lane = params.lane.strip().lower() if params.lane else None

    def fits(wave: Wave) -> bool:
        return params.wave in (None, wave.plan.number) and lane in (None, wave.plan.lane)

    if params.goal or call.caller.stream:
        found = call.find(params.goal, reading=True)
        if not isinstance(found, Wave):
            raise Invalid("not-a-wave", f"{found.id} is a {found.kind}, not a wave.", "See goalctl status")
        if not fits(found):
            raise Refused("not-yours", f"{found.id} is not that wave.", "Leave out --wave and --lane.")
        return found
    project = call.project
    waves = [wave for wave in call.host.world.unfinished(Wave) if wave.project == project and fits(wave)]
    waves = [wave for wave in waves if wave.status not in FINAL]
    if len(waves) > 1 and params.wave is not None and lane is None:
        waves = [wave for wave in waves if wave.plan.lane == "main"] or waves
    if len(waves) > 1:
        message = f"Several waves are open: {clip(', '.join(wave.id for wave in waves), 300)}."
        raise Invalid("which-wave", message, "Name one with --wave N and --lane LANE.")
    if found_wave := next(iter(waves or filter(fits, waves_of(call, project))), None):
        return found_wave
    message = "This project has no wave." if params.wave is None and lane is None else "This project has no such wave."
    raise Invalid("no-such-wave", message, "Start one with goalctl wave run FILE.")


def waves_of(call: Call, project: str | None) -> Iterator[Wave]:
    """The latest run of each, the newest first. Old ones are read only if the caller goes on that far."""
    seen: set[str] = set()
    for limit in (4, 64, WAVES_SEARCHED_MAX) if project else ():
        for wave in call.host.journal.newest(project, limit, "wave"):
            if isinstance(wave, Wave) and wave.id not in seen:
                seen.add(wave.id)
                yield wave


def speaker_in(call: Call, wave: Wave) -> str:
    caller = call.caller
    if caller.kind == "owner":
        return OWNER
    if caller.kind == "check":
        return "(a check)"
    if caller.kind != "attempt":
        raise Refused("not-yours", f"This agent session is no part of {wave.id}.", "The owner can do that, or ask.")
    attempt = wave.attempts.get(caller.number)
    if attempt is None:
        raise Refused("stale-attempt", "This attempt is over, so nothing that it says counts.")
    if attempt.agent == REVIEWER:
        raise Refused("read-only", "A reviewer only reads.", "Give your verdict as your final message.")
    return attempt.agent


def redactor_for(call: Call, wave: Wave) -> Redactor:
    return Redactor(call.host.layout.env_if_kept(wave.stream))


async def speak(call: Call, wave: Wave, command: Callable[[Wave, str], Sequence[Event]]) -> Applied | None:
    redactor = redactor_for(call, wave) if call.caller.stream else None

    def decide(wave: Wave, _: object) -> Sequence[Event]:
        said = command(wave, speaker_in(call, wave))
        return [redactor.record(event) for event in said] if redactor else said

    return await call.decide(wave, decide)
