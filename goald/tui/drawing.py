"""The dashboard's single lines: its head, its rows and its foot. Narrow screens lose columns, never meaning."""

import time
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from goald.cli.event_text import describe, subject_of, tone_of_event
from goald.cli.status_text import seconds_until, spend_text, status_text
from goald.projections.report.blocks import Data, Line, Toned, dim, pieces, strong
from goald.text import count, one_line, tone_of
from goald.tui.board import GROUPS, Board, project_name
from goald.units import format_duration, format_spend, local_time

_GROUP_TONES = ("warn", "bad", "live", "", "dim")
_HELP_AND_QUIT = (strong("?"), dim(" help "), strong(" q"), dim(" quit "))
_RECEIPT_TONES = {"requested": "warn", "confirmed": "good", "refused": "bad", "unconfirmed": "bad"}


def _cell(text: str, width: int, tone: str = "") -> Toned:
    shown = one_line(text, 500)
    return Toned(
        set_cell_size(shown if cell_len(shown) <= width else set_cell_size(shown, width - 1) + "~", width), tone
    )


def _length(line: Line) -> int:
    return sum(cell_len(piece.text) for piece in pieces(line))


def _apart(left: Line, right: Line, width: int) -> Line:
    """The right part always shows. The left loses whole pieces from its end."""
    kept = pieces(left)
    while kept and _length(kept) + _length(right) > width:
        kept.pop()
    return [*kept, " " * (width - _length(kept) - _length(right)), *pieces(right)]


def _freshness(board: Board) -> Line:
    if board.heard_at is None:
        return [Toned(" CONNECTING ", "chosen")]
    if board.staleness:
        return [Toned(f" STALE since {time.strftime('%H:%M:%S', time.localtime(board.heard_at))} ", "alarm")]
    if board.frozen:
        return [Toned(f" FROZEN, {count(board.latest_seq - board.seq, 'event')} behind ", "chosen")]
    return [Toned("live", "good"), dim(f" #{board.seq:,} ")]


def head(board: Board, tally: Sequence[int], width: int) -> Line:
    scope = one_line(project_name(board.here or ""), 24) if board.only_here else "all projects"
    left: list[str | Toned] = [strong(" goald "), scope, " "]
    left += [Toned(f" /{one_line(board.search, 20)} ", "chosen"), " "] if board.search else []
    for group, number, tone in zip(GROUPS, tally, _GROUP_TONES, strict=True):
        if number or group in GROUPS[:2]:
            words = "needs you" if (number, group) == (1, GROUPS[0]) else group
            left.append(Toned(f" {number:,} {words} ", tone if number else "dim"))
    return _apart(left, _freshness(board), width)


def _age(row: Data) -> str:
    seconds = max(-seconds_until(row["updated_at"]), 0)
    unit = next((size for size in (86400, 3600, 60) if seconds >= size), 0)
    return format_duration(seconds // unit * unit) if unit else "now"


def work_row(board: Board, row: Data | None, width: int) -> Line:
    """Without a row, the names of the columns."""
    names = ("id", "status", "green", "rnd", "spend", "age", "project", "now")
    several = len(board.projects) > 1 and not board.only_here
    widths = (
        24 if width >= 110 else 18,
        14,
        5,
        3,
        6 * board.has_spend,
        3 * (width >= 100 or not several),
        9 * several,
        0,
    )
    if row is None:
        cells = [dim(name) for name in names]
    else:
        verb, stopped = board.requested(row["stream"]), row["status"] == "needs-decision"
        state = f"! {row['reason']}" if stopped else row["status"]
        spend = format_spend(None, row["tokens"], row["cost_usd"])
        says = board.activity.get(row["stream"]) or (row["decisions"] and row["decisions"][0]["text"]) or row["detail"]
        cells = [
            Toned(f"- {row['id']}" if row["parent"] else row["id"], "" if row["kind"] == "goal" else "strong"),
            Toned(f"{verb}...", "warn") if verb else Toned(state, tone_of(row["status"])),
            Toned(row["progress"].partition(" ")[0], ""),
            Toned(str(row["rounds"]), ""),
            Toned(spend[-1].removesuffix(" tokens") if spend else "", ""),
            dim(_age(row)),
            dim(project_name(row["project"])),
            Toned(f"{verb} requested" if verb else says or row["title"], "" if says else "dim"),
        ]
    line: list[str | Toned] = []
    for (text, tone), size in zip(cells, widths, strict=True):
        line += [_cell(text, size, tone), " "] if size else []
    return [*line, _cell(cells[-1].text, max(width - _length(line), 1), cells[-1].tone)]


def decision_row(board: Board, decision: Data, row: Data, width: int) -> Line:
    verb = board.requested(row["stream"])
    kind = _cell(f"{verb}..." if verb else decision["kind"], 11, "warn")
    lead: list[str | Toned] = [_cell(row["id"], 18, "strong"), " ", kind, " "]
    return [*lead, _cell(decision["text"], max(width - _length(lead), 1))]


def change_row(event: Data, width: int) -> Line:
    lead: list[str | Toned] = [dim(f"{local_time(event['at'], '%H:%M:%S')} "), _cell(subject_of(event), 16), " "]
    return [*lead, _cell(describe(event), max(width - _length(lead), 1), tone_of_event(event))]


def subject_line(row: Data | None) -> Line:
    if row is None:
        return ""
    where = dim(f"  {project_name(row['project'])}: {spend_text(row)}")
    return [" ", strong(row["id"]), "  ", Toned(status_text(row), tone_of(row["status"])), where]


def notice(board: Board) -> Line:
    """The search as it is typed, the trouble with the daemon, or else how the latest action stands."""
    if board.is_searching:
        return [strong(f" /{board.search}"), Toned(" ", "chosen")]
    if board.staleness and not (board.receipts and board.receipts[-1].state == "unconfirmed"):
        return [Toned(f" {board.staleness}", "bad"), " Trying again; D starts it. What you see may be old."]
    if not board.receipts:
        return ""
    receipt = board.receipts[-1]
    state = Toned(receipt.state, _RECEIPT_TONES[receipt.state])
    return [f" {receipt.verb} {receipt.name}: ", state, f". {one_line(receipt.text, 400)}" if receipt.text else ""]


def key_hints(hints: Sequence[tuple[str, str]], width: int, always: Line = _HELP_AND_QUIT) -> Line:
    line: list[str | Toned] = []
    for key, does in hints:
        if _length(line) + len(key) + len(does) + 4 + _length(always) <= width:
            line += [strong(f" {key}"), dim(f" {does} ")]
    return _apart(line, always, width)
