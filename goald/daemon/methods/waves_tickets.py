"""Dependency tickets between lanes."""

import re
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict, replace

from goald.daemon import new_goals
from goald.daemon.commits import Transaction
from goald.daemon.methods.registry import Call, method
from goald.daemon.methods.waves_records import Names
from goald.daemon.waves.speakers import WaveNumber, WaveTarget, find_wave, redactor_for, speaker_in
from goald.domain.base import OWNER
from goald.domain.waves import tickets
from goald.domain.waves.records import Priority, Ticket
from goald.domain.waves.state import Wave
from goald.domain.waves.tickets import TICKETS_ID, Tickets, TicketsOpened
from goald.errors import Invalid, Refused
from goald.text import clip


class TicketParams(WaveTarget, kw_only=True):
    action: Literal["post", "resolve", "defer", "show"] = "show"
    id: str | None = None
    summary: str = ""
    detail: Annotated[str, Meta(max_length=4000)] = ""
    owner_lane: str | None = None
    owner_wave: WaveNumber | None = None
    requester_lane: str | None = None
    requester_wave: WaveNumber | None = None
    targets: Names = ()
    artifacts: Names = ()
    priority: Priority = "normal"
    required: bool = True


def book_of(call: Call, project: str) -> Tickets | None:
    return next((book for book in call.host.journal.latest(TICKETS_ID, project) if isinstance(book, Tickets)), None)


@method("wave.dep", "anyone")
async def dep(call: Call, params: TicketParams) -> object:
    own = find_wave(call, WaveTarget()) if call.caller.stream else None
    project = own.project if own else new_goals.require_repository(params.cwd, call.host.layout).project
    if params.action == "show":
        book, lane = book_of(call, project), own.plan.lane if own else params.lane and params.lane.lower()
        return [asdict(each) for each in (book.tickets.values() if book else ()) if _is_in(each, lane, params.wave)]
    if own is None and call.caller.kind != "owner":
        raise Refused("owner-only", "Only the owner and a wave's own agents handle its tickets.")
    if params.action != "post" and params.id is None:
        raise Invalid("which-ticket", "Name the ticket with --id.", "goalctl wave dep show lists them.")
    applied = await call.commit(lambda transaction: _record(call, params, project, own, transaction))
    book = book_of(call, project)
    return book and asdict(book.tickets[params.id or f"dep-{applied and applied.seq}"])


def _is_in(ticket: Ticket, lane: str | None, number: int | None) -> bool:
    sides = ((ticket.owner_lane, ticket.owner_wave), (ticket.requester_lane, ticket.requester_wave))
    return any(lane in (None, its_lane) and (number is None or its in (None, number)) for its_lane, its in sides)


def _record(call: Call, params: TicketParams, project: str, own: Wave | None, transaction: Transaction) -> None:
    world, book, opening = transaction.world, book_of(call, project), []
    speaker = speaker_in(call, world.get(own.stream, Wave)) if own else OWNER
    if book is None:
        stream = new_goals.new_stream("tickets")
        book = Tickets(stream=stream, id=TICKETS_ID, project=project, created_at=transaction.now, first_seq=0)
        opening.append(TicketsOpened(project))
    detail = redactor_for(call, own).text(params.detail) if own else params.detail
    if params.action == "post":
        ticket = _ticket(params, speaker, own, call.host.journal.seq + 1)
        said = tickets.post(book, redactor_for(call, own).record(ticket) if own else ticket, own, world)
    else:
        said = tickets.settle(
            book, params.id or "", "deferred" if params.action == "defer" else "resolved", detail, own, world
        )
    transaction.record(book.stream, [*opening, *said])


def _ticket(params: TicketParams, author: str, own: Wave | None, number: int) -> Ticket:
    if params.owner_lane is None:
        raise Invalid("no-lane", "Say which lane owes it.", "Give --owner-lane LANE.")
    lane, wave = (own.plan.lane, own.plan.number) if own else (params.lane or "main", params.wave)
    ticket = Ticket(
        id=_name(params.id or f"dep-{number}"),
        author=author,
        summary=params.summary,
        owner_lane=_name(params.owner_lane).lower(),
        requester_lane=_name(params.requester_lane or lane).lower(),
        requester_wave=wave if params.requester_wave is None else params.requester_wave,
    )
    fields = ("owner_wave", "detail", "targets", "artifacts", "priority", "required")
    return replace(ticket, **{name: getattr(params, name) for name in fields})


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", text):
        raise Invalid("bad-name", f"{clip(text, 120)!r} is no lane or id.", "Use letters, digits, dots and hyphens.")
    return text
