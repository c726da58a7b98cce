"""The geometry of the report's charts. The template draws it as SVG."""

from collections.abc import Callable, Sequence
from datetime import datetime
from math import ceil

from goald.projections.report.blocks import Data
from goald.text import clip, tone_of
from goald.units import format_duration, format_spend, format_tokens, local_time

WIDTH, LABEL_WIDTH, MARGIN = 880, 130, 16
ROW_HEIGHT, BARS_HEIGHT = 24, 64
COLUMN_WIDTH_MAX = 150
LABEL_CHARS_MAX = 18
_MARKS = {"pass": "✓", "fail": "✕"}
_TICK_STEPS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200, 86400)
_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "cost_usd": ("cost", "${:.2f}".format),
    "tokens": ("tokens", format_tokens),
    "seconds": ("agent time", format_duration),
}


def round_chart(rounds: Sequence[Data]) -> Data:
    """A column for each round: its criteria, and below them what it spent, in the best measure that is known."""
    names = list(dict.fromkeys(name for row in rounds for name in row["criteria"]))
    key = next((key for key in _MEASURES if any(row[key] for row in rounds)), None)
    measure, describe = _MEASURES[key or "seconds"]
    most = max(row[key] or 0 for row in rounds) if key else 1
    step = min((WIDTH - LABEL_WIDTH - MARGIN) / len(rounds), COLUMN_WIDTH_MAX)
    base = len(names) * ROW_HEIGHT + (BARS_HEIGHT + 22 if key else 0)
    columns = []
    for position, row in enumerate(rounds):
        amount = (row[key] or 0) if key else 0
        statuses = [row["criteria"].get(name, "unknown") for name in names]
        spent = ", ".join(format_spend(row["seconds"], row["tokens"], row["cost_usd"]))
        label = row["label"] if step >= 64 else row["label"].removeprefix("round ").split()[0]
        columns.append(
            {
                "x": LABEL_WIDTH + position * step,
                "label": label if position % ceil(30 / step) == 0 else "",
                "cells": [
                    (tone_of(status), _MARKS.get(status, "") if step >= 14 else "", f"{name}, {row['label']}: {status}")
                    for name, status in zip(names, statuses, strict=True)
                ],
                "bar": max(amount / most * BARS_HEIGHT, 1) if amount else 0,
                "amount": describe(amount) if amount and (step >= 44 or amount == most) else "",
                "hint": f"{row['label']}: {spent}",
            }
        )
    return {
        "names": [clip(name, LABEL_CHARS_MAX) for name in names],
        "columns": columns,
        "step": step,
        "gap": min(4, step / 5),
        "base": base,
        "right": LABEL_WIDTH + len(rounds) * step,
        "measure": measure if key else "",
    }


def timeline(spans: Sequence[Data], now: str) -> Data:
    """A lane for each agent or goal. A span that has not ended reaches to now."""
    times = [tuple(datetime.fromisoformat(time).timestamp() for time in (s["start"], s["end"] or now)) for s in spans]
    start = min(begin for begin, _ in times)
    length = max(max(end for _, end in times) - start, 0.1)
    scale = (WIDTH - LABEL_WIDTH - MARGIN) / length
    lanes = {name: position for position, name in enumerate(dict.fromkeys(span["lane"] for span in spans))}
    bars = [
        {
            "x": LABEL_WIDTH + (begin - start) * scale,
            "width": max((end - begin) * scale - 1, 2),
            "lane": lanes[span["lane"]],
            "kind": "failed" if span["failed"] else span["kind"],
            "is_check": span["kind"] == "check",
            "hint": f"{span['label']}, {local_time(span['start'])}, {format_duration(end - begin)}"
            + (", failed" if span["failed"] else "" if span["end"] else ", still running"),
        }
        for span, (begin, end) in zip(spans, times, strict=True)
    ]
    tick_s = next((step for step in _TICK_STEPS_S if length / step <= 8), length / 8)
    ticks = [number * tick_s for number in range(int(length / tick_s) + 1)]
    return {
        "lanes": [clip(name, LABEL_CHARS_MAX) for name in lanes],
        "bars": bars,
        "ticks": [(LABEL_WIDTH + tick * scale, format_duration(tick)) for tick in ticks],
        "base": len(lanes) * ROW_HEIGHT,
        "began": local_time(min(span["start"] for span in spans), "%a %d %b, %H:%M"),
    }
