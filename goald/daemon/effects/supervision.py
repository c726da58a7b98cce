"""Runs one attempt to its end, whoever it works for: on this machine, or on a remote worker."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from goald.daemon.effects.agent_jobs import AgentOrder, adapter_for, agent_job
from goald.daemon.effects.keeping import Outcome, Oversight, alongside, keep
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.residents import pass_on_claims
from goald.daemon.effects.surroundings import desk_of, serving_desk
from goald.daemon.host import Activity, Host
from goald.daemon.identity import Caller
from goald.daemon.reconciler import in_thread
from goald.domain.attempts import Usage
from goald.execution.jobs import Job
from goald.proof.tracker import Tracker
from goald.secret_values import blot_out
from goald.settings import Price
from goald_adapters.seam import Transcript
lazy from goald.remote import seam

__all__ = ["Attempt", "Outcome", "adapter_for", "supervise"]


@dataclass(frozen=True, kw_only=True)
class Attempt:
    stream: str
    number: int
    transcript: Transcript
    price: Price | None
    make_order: Callable[[], AgentOrder]  # Runs in a thread. A GoaldError from it is a fault of the set-up.
    tracker: Tracker  # Of its workspace.
    queue: str | None
    must_stop: Callable[[], bool]
    on_usage: Callable[[Usage], Awaitable[None]]
    resident: bool = False

    def priced(self, usage: Usage) -> Usage:
        return usage if self.price is None or usage.cost_usd else self.price.applied_to(usage)


async def supervise(host: Host, attempt: Attempt) -> Outcome:
    """If this is cancelled, the attempt goes on, for the next daemon to adopt."""
    env = host.layout.env_if_kept(attempt.stream)
    redactor = Redactor(env)

    async def tell(text: str, usage: Usage) -> None:
        host.show(attempt.stream, Activity(redactor.text(text), attempt.priced(usage)))
        await attempt.on_usage(attempt.priced(usage))

    def make_job() -> Job:
        return agent_job(host.layout, attempt.make_order())

    folder = host.layout.attempt(attempt.stream, attempt.number)
    caller = Caller("attempt", attempt.stream, attempt.number)
    oversight = Oversight(attempt.must_stop, partial(host.until, attempt.stream, attempt.must_stop), tell)
    try:
        if attempt.queue:
            outcome = await seam.run_attempt(host, caller, attempt.make_order, attempt.tracker, oversight)
        else:
            claims = [pass_on_claims(host, caller, desk_of(folder) / "handoff.json")] if attempt.resident else []
            async with serving_desk(host, folder, caller), alongside(*claims):
                outcome = await keep(folder, attempt.transcript, make_job, oversight)
    finally:
        host.show(attempt.stream, None)
    await in_thread(lambda: blot_out(chain(folder.glob("std[oe]*"), desk_of(folder).glob("*")), env))
    return replace(outcome, result=replace(outcome.result, usage=attempt.priced(outcome.result.usage)))
