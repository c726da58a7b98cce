"""What goals, batches, schedules and waves share: each is a subject, folded from its own stream of events."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

import msgspec

from goald.domain.mailboxes import Mailbox

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
OWNER = "owner"
HOST = "goald"


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    """The journal fills these fields in. An event that names no stream belongs to the command's subject."""

    inert: ClassVar[bool] = False  # Nothing ever follows from it, so its subject need not be advanced.

    seq: int = 0
    at: datetime = EPOCH
    actor: str = ""
    stream: str = ""
    key: str = ""  # The command's idempotency key, on its first event.
    more: bool = False  # The command has further events, and counts only with them.


class Subject(msgspec.Struct, kw_only=True, tag_field="kind"):
    stream: str  # Unique for ever, whereas an id may be used again, and in other projects.
    id: str
    project: str
    created_at: datetime
    first_seq: int
    last_seq: int = 0
    updated_at: datetime = EPOCH
    parent: str | None = None  # The stream that must look again whenever this one changes.
    mailboxes: dict[str, Mailbox] = {}  # By agent.

    def copy(self) -> Self:
        """For a thread to read while the original goes on changing."""
        return msgspec.msgpack.decode(msgspec.msgpack.encode(self), type=type(self))

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def finished(self) -> bool:
        """Nothing more will happen by itself, so it can leave memory."""
        raise NotImplementedError

    @property
    def at_rest(self) -> bool:
        """Nothing more will happen until the owner acts. This is what `wait` waits for."""
        return self.finished

    @property
    def streams(self) -> list[str]:
        """Its own, and those of its parts."""
        return [self.stream]

    @property
    def wake_at(self) -> datetime | None:
        """When it must be advanced even though no event has arrived."""
        deadlines = (*self.deadlines(), *(mailbox.ack_deadline for mailbox in self.mailboxes.values()))
        return min(filter(None, deadlines), default=None)

    def deadlines(self) -> Iterator[datetime | None]:
        return iter(())


OPENINGS: dict[type[Event], Callable[[Any], Subject]] = {}
FOLDS: dict[type[Event], Callable[[Any, Any], None]] = {}


def opens[E: Event, S: Subject](event_type: type[E]) -> Callable[[Callable[[E], S]], Callable[[E], S]]:
    """Registers the function that makes a subject from its first event."""

    def register(function: Callable[[E], S]) -> Callable[[E], S]:
        OPENINGS[event_type] = function
        return function

    return register


def folds[E: Event, S: Subject](event_type: type[E]) -> Callable[[Callable[[S, E], None]], Callable[[S, E], None]]:
    """Registers how an event changes its subject. A fold never refuses, since history has already happened."""

    def register(function: Callable[[S, E], None]) -> Callable[[S, E], None]:
        FOLDS[event_type] = function
        return function

    return register


class World:
    """The subjects in memory. `recall` brings back a finished one."""

    def __init__(self, recall: Callable[[str], Subject]) -> None:
        self.subjects: dict[str, Subject] = {}
        self._recall = recall

    def __getitem__(self, stream: str) -> Subject:
        return self.subjects.get(stream) or self._recall(stream)

    def get[S: Subject](self, stream: str, kind: type[S]) -> S:
        subject = self[stream]
        if not isinstance(subject, kind):
            raise TypeError(f"{stream} is a {subject.kind}")
        return subject

    def unfinished[S: Subject](self, kind: type[S]) -> Iterator[S]:
        return (subject for subject in self.subjects.values() if isinstance(subject, kind) and not subject.finished)

    def evolve(self, event: Event) -> None:
        self.evolve_all((event,))

    def evolve_all(self, events: Iterable[Event]) -> None:
        """Changes each subject in place: a copy for each event would make replay several times slower."""
        subjects = self.subjects
        for event in events:
            try:
                subject, fold = subjects[event.stream], FOLDS[type(event)]
            except KeyError:
                subject, fold = self._bring_in(event)
            fold(subject, event)
            subject.last_seq = event.seq
            subject.updated_at = event.at

    def _bring_in(self, event: Event) -> tuple[Subject, Callable[[Any, Any], None]]:
        """Opens or recalls the event's subject, and gives what is left to fold."""
        fold = FOLDS.get(type(event))
        subject = self.subjects[event.stream] = self[event.stream] if fold else OPENINGS[type(event)](event)
        return subject, fold or (lambda *_: None)
