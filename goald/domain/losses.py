"""What a repair leaves in the log where events are gone."""

from goald.domain.base import Event, Subject, opens

LOSS_STREAM = "log.lost"


class EventLost(Event, tag="log.lost"):
    """A repair put this in place of a lost event, so that all later events keep their numbers."""


class Loss(Subject, kw_only=True, tag="loss"):
    @property
    def finished(self) -> bool:
        return True


@opens(EventLost)
def _lost(event: EventLost) -> Loss:
    return Loss(stream=event.stream, id="", project="", created_at=event.at, first_seq=event.seq)
