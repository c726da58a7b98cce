"""The daemon's own diagnostics, on stderr. The record of goals is the journal, not this."""

import functools
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

_SYSLOG_PRIORITIES = {"error": 3, "warning": 4, "info": 6}


@functools.cache
def log() -> "FilteringBoundLogger":
    """Loaded on first use: structlog takes longer to import than the daemon takes to give its first answer."""
    import structlog

    render = structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"], drop_missing=True)
    processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
    ]
    if "JOURNAL_STREAM" in os.environ:  # journald adds the time, and reads the priority from a prefix.
        processors.append(lambda out, name, entry: f"<{_SYSLOG_PRIORITIES.get(name, 3)}>{render(out, name, entry)}")
    else:
        processors += [structlog.processors.TimeStamper(fmt="iso"), render]
    logger: FilteringBoundLogger = structlog.wrap_logger(structlog.WriteLogger(sys.stderr), processors=processors)
    return logger
