"""The daemon's own diagnostics, on stderr. The record of goals is the journal, not this."""

import functools
import os
import sys

lazy import structlog
lazy from structlog.typing import FilteringBoundLogger

_SYSLOG_PRIORITIES = {"error": 3, "warning": 4, "info": 6}


def _goes_to_journald() -> bool:
    """The variable alone may be inherited from a terminal that systemd started."""
    stderr = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


def say_fatal(text: str) -> None:
    """In plain words, since goalctl shows them to whoever started the daemon."""
    priority = f"<{_SYSLOG_PRIORITIES['error']}>" if _goes_to_journald() else ""
    print(f"{priority}goald: {text}".rstrip(), file=sys.stderr, flush=True)


@functools.cache
def log() -> FilteringBoundLogger:
    """Loaded on first use: structlog takes longer to import than the daemon takes to give its first answer."""
    render = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"], drop_missing=True)
    processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
    ]
    if _goes_to_journald():  # journald adds the time, and reads the priority from a prefix.
        processors.append(lambda out, name, entry: f"<{_SYSLOG_PRIORITIES.get(name, 3)}>{render(out, name, entry)}")
    else:
        processors += [structlog.processors.TimeStamper(fmt="iso"), render]
    logger: FilteringBoundLogger = structlog.wrap_logger(structlog.WriteLogger(sys.stderr), processors=processors)
    return logger
