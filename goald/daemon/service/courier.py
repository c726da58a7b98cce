"""Sends the messages in one folder of the outbox through Apprise. The URL comes on stdin, since it holds a secret."""

import fcntl
import json
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

lazy import apprise

MESSAGE_AGE_MAX = timedelta(days=1)
SEND_S_MAX = 30


def deliver(folder: Path, url: str) -> str | None:
    """Removes each message that has arrived or is too old. Returns what went wrong with any other."""
    # The courier of an earlier daemon may still be at work.
    fcntl.flock(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_EX)
    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="goald", interpret_emojis=False))
    is_known, problem = service.add(url), None
    for path in sorted(folder.glob("*.json")):
        if time.time() - path.stat().st_mtime > MESSAGE_AGE_MAX.total_seconds():
            path.unlink()
            problem = "A message was given up, a day after it was due."
        elif not is_known:
            problem = "Apprise does not accept the URL. Correct notify.urls in config.toml."
        else:
            message = json.loads(path.read_bytes())
            result = service.notify(
                message["body"], message["title"], message["tone"], apprise.NotifyFormat.TEXT, timeout=SEND_S_MAX
            )
            if result:
                path.unlink()
            else:
                problem = f"Apprise reports {result.status.name.lower()}."  # Its own words may quote the URL.
    return problem


if __name__ == "__main__":
    sys.exit(deliver(Path(sys.argv[1]), sys.stdin.buffer.read().decode()))
