"""A project's dependency tickets. They have a subject of their own, since one may be posted before either wave runs."""

from msgspec.structs import replace

from goald.domain.base import OWNER, Event, Subject, World, folds, opens
from goald.domain.goals.owner import require_text
from goald.domain.lifecycle import FINAL
from goald.domain.waves.coordination import SUMMARY_CHARS_MAX
from goald.domain.waves.records import Ticket, TicketNoted, TicketStatus
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.text import clip

TICKETS_ID = "lanes:tickets"  # No goal can have it.
TICKETS_MAX = 1000


class TicketsOpened(Event, tag="tickets.opened"):
    """A project got its first dependency ticket."""

    project: str


class TicketChanged(Event, tag="tickets.changed"):
    """A dependency ticket was posted, resolved or deferred."""

    ticket: Ticket


class Tickets(Subject, kw_only=True, tag="tickets"):
    tickets: dict[str, Ticket] = {}

    @property
    def finished(self) -> bool:
        return True


@opens(TicketsOpened)
def _opened(event: TicketsOpened) -> Tickets:
    return Tickets(stream=event.stream, id=TICKETS_ID, project=event.project, created_at=event.at, first_seq=event.seq)


@folds(TicketChanged)
def _changed(book: Tickets, event: TicketChanged) -> None:
    book.tickets[event.ticket.id] = event.ticket
    if len(book.tickets) > TICKETS_MAX:
        del book.tickets[next(name for name, ticket in book.tickets.items() if ticket.status != "open")]


def post(book: Tickets, ticket: Ticket, speaking_for: Wave | None, world: World) -> list[Event]:
    require_text(ticket.summary, "summary", SUMMARY_CHARS_MAX)
    if speaking_for and (ticket.requester_lane, ticket.requester_wave) != _place(speaking_for):
        raise Refused("not-yours", f"An agent of {speaking_for.id} can ask only for that wave.")
    if ticket.id in book.tickets:
        raise Refused("id-in-use", f"There is already a ticket {ticket.id}.", "Choose another --id, or leave it out.")
    if sum(each.status == "open" for each in book.tickets.values()) >= TICKETS_MAX:
        raise Refused("too-many-tickets", f"{TICKETS_MAX:,} tickets are open.", "Resolve or defer some.")
    return _announce(book, ticket, world)


def settle(
    book: Tickets, name: str, status: TicketStatus, text: str, speaking_for: Wave | None, world: World
) -> list[Event]:
    ticket = book.tickets.get(name)
    if ticket is None:
        raise Invalid("no-such-ticket", f"There is no ticket {clip(name, 80)!r}.", "See goalctl wave dep show")
    if speaking_for and (status == "deferred" or not ticket.is_inbound(*_place(speaking_for))):
        message = f"Only the {OWNER} defers a ticket, and only the lane that owes it resolves it."
        raise Refused("not-yours", message, "Ask with goalctl agent ask.")
    return [] if ticket.status == status else _announce(book, replace(ticket, status=status, resolution=text), world)


def _place(wave: Wave) -> tuple[str, int]:
    return wave.plan.lane, wave.plan.number


def _announce(book: Tickets, ticket: Ticket, world: World) -> list[Event]:
    waves = (wave for wave in world.unfinished(Wave) if wave.project == book.project and wave.status not in FINAL)
    noted = (TicketNoted(ticket, stream=wave.stream) for wave in waves if ticket.concerns(*_place(wave)))
    return [TicketChanged(ticket), *noted]


def open_for(book: Tickets | None, lane: str, number: int) -> list[Event]:
    """For a wave that is being created."""
    tickets = book.tickets.values() if book else ()
    return [TicketNoted(ticket) for ticket in tickets if ticket.status == "open" and ticket.concerns(lane, number)]
