"""The work that a wave's state calls for."""

from collections.abc import Awaitable, Callable
from functools import partial

from goald.daemon.host import Host
from goald.daemon.reconciler import Effects
from goald.daemon.waves.attempts import run_attempt
from goald.daemon.waves.inspection import inspect
from goald.daemon.waves.publishing import publish, tidy
from goald.daemon.waves.steps import run_step
from goald.domain.lifecycle import FINAL
from goald.domain.waves.state import Wave


def for_wave(host: Host, wave: Wave) -> Effects:
    stream, has_ended = wave.stream, wave.status in FINAL
    effects: dict[str, Callable[[], Awaitable[None]]] = {
        f"attempt {number}": partial(run_attempt, host, stream, attempt) for number, attempt in wave.attempts.items()
    }
    for agent, turn in wave.turns_to_inspect():
        # Once the wave has ended, the work is only saved: no check is worth waiting for.
        effects[f"{'save' if has_ended else 'inspect'} {turn.seq}"] = partial(inspect, host, stream, agent, turn)
    if wave.step:
        effects[f"step {wave.step.seq}"] = partial(run_step, host, stream, wave.step)
    elif wave.unpublished and not wave.is_winding_down:
        effects[f"publish {wave.unpublished}"] = partial(publish, host, stream)
    if has_ended and not effects and not wave.tidied:
        effects["tidy"] = partial(tidy, host, stream)
    return effects
