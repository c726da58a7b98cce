"""What the owner may ask for after a goal is proved: a draft pull request, and a command that takes it from there."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from goald.errors import GoaldError
from goald.files import replace_file
from goald.secret_values import filled_in

TIMEOUT_S = 300


def open_draft(project: Path, branch: str, title: str, body: str, env: Mapping[str, str]) -> str:
    """Pushes the branch to origin, never by force. Returns the pull request's URL, also if it was open already."""
    _run(("git", "push", "--quiet", "origin", f"refs/heads/{branch}:refs/heads/{branch}"), project, env)
    listed = ("gh", "pr", "list", f"--head={branch}", "--state=open", "--json=url", "--jq=.[0].url // empty")
    create = ("gh", "pr", "create", "--draft", f"--head={branch}", f"--title={title}", f"--body={body}")
    return _run(listed, project, env) or _run(create, project, env).rpartition("\n")[2]


def ship_once(project: Path, command: str, env: Mapping[str, str], marker: Path) -> None:
    """It may merge or deploy, so after a crash the owner decides whether it is to run again."""
    if marker.exists():
        message = "goald was cut off while --ship ran, and has not run it again. See whether it finished."
        raise GoaldError("hand-off-failed", message)
    replace_file(marker, b"", durable=True)
    _run(("sh", "-c", filled_in(command, env)), project, env)


def _run(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> str:
    name = " ".join(command[:3])
    try:
        done = subprocess.run(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise GoaldError("hand-off-failed", f"{name} did not finish in {TIMEOUT_S} seconds.") from None
    if done.returncode:
        raise GoaldError("hand-off-failed", f"{name} failed: {done.stderr.decode(errors='replace').strip()[-600:]}")
    return done.stdout.decode(errors="replace").strip()
