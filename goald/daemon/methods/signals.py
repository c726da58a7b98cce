"""Signals by way of the socket. An agent that knows only the two files needs none of this."""

import re
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from goald.daemon.commits import Transaction
from goald.daemon.methods.registry import Call, Target, method
from goald.daemon.signal_files import write_signal
from goald.domain import model, signals
from goald.domain.base import Event, Subject
from goald.domain.mailboxes import IDLE, TERMINAL, Ack, SignalKind
from goald.errors import Invalid, Refused
from goald.projections.signals import timestamp
from goald.text import clip

_EXITS = {"completed": 0, "failed": 40, "feedback-requested": 20}


class ShowParams(Target, kw_only=True):
    agent: str | None = None


class SendParams(Target, kw_only=True):
    agent: str
    kind: SignalKind
    reason: Annotated[str, Meta(max_length=2000)] = ""


class WaitParams(ShowParams, kw_only=True):
    timeout_s: Annotated[float, Meta(ge=0)] | None = None


def _require_name(agent: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", agent):
        hint = "Use up to 64 letters, digits, dots, hyphens and underscores."
        raise Invalid("bad-agent", f"{clip(agent, 80)!r} cannot be an agent's id.", hint)
    return agent


def _whose(call: Call, subject: Subject, named: str | None) -> str:
    if call.caller.stream:
        own = model.agent_of(subject, call.caller.number) if call.caller.kind == "attempt" else None
        if own is None or named not in (None, own):
            raise Refused("not-yours", "An agent can read and acknowledge only its own signal.")
        return own
    agents = [agent for agent in subject.mailboxes if agent != signals.WHOLE]
    if named is None and len(agents) != 1:
        raise Invalid("which-agent", f"{subject.id} has {len(agents)} agents with a signal.", "Name the agent.")
    return named if named in subject.mailboxes and named else _require_name(named or agents[0])


@method("signal.send")
async def send(call: Call, params: SendParams) -> object:
    subject = call.find(params.goal)
    agent = params.agent if params.agent in subject.mailboxes else _require_name(params.agent)

    def command(subject: Subject, _: object) -> list[Event]:
        derived = model.derived_signal(subject, agent)
        status = params.kind if params.kind in TERMINAL else derived.status
        state = replace(derived, signal=params.kind, status=status, reason=params.reason or "Sent by the owner.")
        return signals.send(subject, agent, replace(state, expects_ack=True), derived)

    await call.decide(subject, command)
    return write_signal(call.host, call.host.world[subject.stream], agent, attachments=False)


@method("signal.show", "anyone")
async def show(call: Call, params: ShowParams) -> object:
    subject = call.find(params.goal)
    whole = params.agent is None and not call.caller.stream and signals.WHOLE in subject.mailboxes
    agent = signals.WHOLE if whole else _whose(call, subject, params.agent)
    if agent not in subject.mailboxes:
        message = f"{subject.id} has no signal for {agent}."
        raise Invalid(
            "no-such-agent", message, f"goalctl signal send {agent} waiting --goal {subject.id} registers it."
        )
    return write_signal(call.host, subject, agent)


@method("signal.wait", "anyone")
async def wait(call: Call, params: WaitParams) -> object:
    """Blocks until there is an actionable version that has not been acked, and acks it. A terminal one always is."""
    host, stream = call.host, call.find(params.goal).stream
    agent = _whose(call, host.world[stream], params.agent)

    def has_news() -> bool:
        mailbox = host.world[stream].mailboxes.get(agent)
        if mailbox is None:
            return host.world[stream].finished
        return mailbox.should_wake or mailbox.state.signal in TERMINAL

    # A repeat of a call whose answer was lost must not wait for the version after the one that it acked.
    is_repeat = call.already_applied() is not None and host.world[stream].mailboxes[agent].state.signal not in IDLE
    is_news = is_repeat or await host.until(stream, has_news, params.timeout_s)
    subject = host.world[stream]
    mailbox = subject.mailboxes.get(agent)
    if mailbox is None:
        kind = model.derived_signal(subject, agent).signal
        return {"agentId": agent, "signal": kind, "version": 0, "exit": _EXITS.get(kind, 10) if is_news else 10}
    document = write_signal(host, subject, agent)
    if is_news:
        ack = Ack(mailbox.version, mailbox.state.signal, timestamp(host.now()))

        def record(transaction: Transaction) -> None:
            transaction.record(stream, signals.acknowledge(transaction.world[stream], agent, agent, ack))

        # The key has been used for an earlier version, and would keep this one from being recorded.
        await (host.commits.commit(record, call.caller.actor) if call.already_applied() else call.commit(record))
    return {**document, "exit": _EXITS.get(document["signal"], 30) if is_news else 10}
