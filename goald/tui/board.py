"""What the dashboard knows, and the order in which it shows it. Nothing here touches the screen or the socket."""

import time
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from goald.projections.report.blocks import Data

CHANGES_KEPT = 300
SILENCE_S_MAX = 7  # The daemon answers every few seconds, even without news.
GROUPS = ("need you", "broke", "at work", "paused", "ended")
_GROUP_OF = {"needs-decision": 0, "draft": 0, "failed": 1, "paused": 3, "done": 4, "cancelled": 4, "superseded": 4}
_DECIDE_THE_ORDER = ("status", "reason", "title", "decisions")
_FAILURE_IS_NEWS_FOR = timedelta(hours=24)
# They have a tab of their own, and would drown all else.
CHATTER = ("note.", "signal.published", "signal.acked")
_ROUTINE: tuple[str, ...] = ("goal.admitted", "goal.published", "verification.started", "attempt.stop-requested")
_ROUTINE += ("wave.admitted", "wave.published", "wave.step", "wave.attempt-stop-requested", "wave.tidied")
_ROUTINE_STATUSES = ("queued", "running", "verifying", "needs-decision")  # The decision itself is the news.


@dataclass
class Receipt:
    """An action, from the moment that it is asked for."""

    stream: str
    name: str
    verb: str
    state: str = "requested"  # Then "confirmed", "refused" or "unconfirmed".
    text: str = ""


def project_name(project: str) -> str:
    return PurePath(project).name


def _is_news(event: Data) -> bool:
    return event.get("status") not in _ROUTINE_STATUSES and not event["type"].startswith((*CHATTER, *_ROUTINE))


class Board:
    def __init__(self) -> None:
        self.rows: dict[str, Data] = {}  # By stream.
        self.is_disordered = True  # Some row may belong elsewhere now.
        self.activity: dict[str, str] = {}
        self.changes: deque[Data] = deque(maxlen=CHANGES_KEPT)  # The latest first.
        self.receipts: list[Receipt] = []  # Those that are still requested, and the latest.
        self.here: str | None = None  # The project around the working directory.
        self.only_here = False
        self.projects: set[str] = set()
        self.search = ""
        self.is_searching = False  # Keys go to the search.
        self.has_spend = False
        self.seq = 0  # Of the last event that the rows show.
        self.latest_seq = 0
        self.frozen = False
        self.heard_at: float | None = None
        self.trouble = ""

    def hear(self) -> None:
        self.heard_at = time.time()

    @property
    def staleness(self) -> str:
        """Why what is shown may be out of date; empty if it is live."""
        silent = self.heard_at is not None and time.time() - self.heard_at > SILENCE_S_MAX
        return self.trouble or ("The daemon does not answer." if silent else "")

    def take(self, rows: Iterable[Data], events: Iterable[Data]) -> None:
        for row in rows:
            known = self.rows.get(row["stream"])
            self.is_disordered |= known is None or any(known[key] != row[key] for key in _DECIDE_THE_ORDER)
            self.rows[row["stream"]] = row
            self.projects.add(row["project"])
            self.has_spend |= bool(row["tokens"] or row["cost_usd"])
        self.changes.extendleft(filter(_is_news, events))

    def ask(self, receipt: Receipt) -> None:
        self.receipts = [
            *(each for each in self.receipts if each.state == "requested" and each is not receipt),
            receipt,
        ]

    def requested(self, stream: str) -> str | None:
        return next((each.verb for each in self.receipts if (each.stream, each.state) == (stream, "requested")), None)

    def _in_scope(self, row: Data) -> bool:
        return not self.only_here or row["project"] == self.here

    def is_shown(self, row: Data) -> bool:
        if not self.search:
            return self._in_scope(row)
        words = f"{row['id']} {row['title']} {row['status']} {row['reason'] or ''} {row['kind']} "
        words = (words + project_name(row["project"])).casefold()
        return self._in_scope(row) and all(word in words for word in self.search.casefold().split())

    def _groups(self) -> dict[str, int]:
        lately = (datetime.now(UTC) - _FAILURE_IS_NEWS_FOR).isoformat()
        groups = {}
        for stream, row in self.rows.items():
            group = 0 if row["decisions"] else _GROUP_OF.get(row["status"], 2)
            groups[stream] = 4 if group == 1 and row["updated_at"] < lately else group
        return groups

    def tally(self) -> Counter[str]:
        """A batch is counted through its goals."""
        counted = ((self.rows[stream], group) for stream, group in self._groups().items())
        return Counter(GROUPS[group] for row, group in counted if row["kind"] != "batch" and self._in_scope(row))

    def work(self, kept: str | None = None) -> list[str]:
        """The most urgent first, and goals below their batch. `kept` stays, even if the search no longer finds it."""
        groups = self._groups()
        shown = {stream: row for stream, row in self.rows.items() if stream == kept or self.is_shown(row)}
        heads = {stream: row["parent"] if row["parent"] in shown else stream for stream, row in shown.items()}
        urgency: dict[str, int] = {}
        for stream, head in heads.items():
            urgency[head] = min(urgency.get(head, len(GROUPS)), groups[stream])

        def place(stream: str) -> tuple[int, int, bool, int, int]:
            head = heads[stream]
            return urgency[head], -shown[head]["first_seq"], stream != head, groups[stream], shown[stream]["first_seq"]

        return sorted(shown, key=place)

    def decisions(self) -> dict[str, tuple[Data, Data]]:
        """By id, the oldest first: each with its row."""
        found = ((each, row) for row in self.rows.values() for each in row["decisions"] if self.is_shown(row))
        return {each["id"]: (each, row) for each, row in sorted(found, key=lambda pair: pair[0]["opened_at"])}

    def news(self) -> dict[str, Data]:
        rows = self.rows
        return {str(e["seq"]): e for e in self.changes if e["stream"] in rows and self.is_shown(rows[e["stream"]])}
