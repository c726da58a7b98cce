"""doctor's checks of the state folder, the settings and the machine. None changes anything, or starts a daemon."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypedDict

lazy import apprise

from goald import service_manager as systemd
from goald.autostart import silent_holder
from goald.client import Client, Unreachable
from goald.daemon.identity import ancestors
from goald.daemon.layout import Layout
from goald.domain.base import World
from goald.errors import GoaldError
from goald.execution.sandbox import INSTALL_HINT, find_bwrap, works
from goald.files import remove_folder
from goald.settings import Settings, load_settings, settings_path
from goald.text import count
from goald.version import __version__

Status = Literal["pass", "warn", "fail"]

FREE_BYTES_LOW, FREE_BYTES_MIN = 1 << 30, 50 << 20
GIT_VERSION_MIN = (2, 36)  # For core.fsync, which makes each kept tree durable.
_SIZED = ("log", "blobs", "jobs", "stores", "workspaces", "results", "set-aside")


class Check(TypedDict):
    name: str
    status: Status
    message: str
    fix: str


def check(name: str, status: Status, message: str, fix: str = "") -> Check:
    return Check(name=name, status=status, message=message, fix=fix)


def daemon_check(client: Client) -> Check:
    try:
        state = client.call("daemon.status")
    except GoaldError as error:
        if isinstance(error, Unreachable) and error.code == "no-daemon":
            if silence := silent_holder(client.home):
                return check("daemon", "fail", silence.message, silence.hint)
            return check("daemon", "pass", "It is not running. Any other goalctl command starts it.")
        stuck = "End it with kill. Running rounds go on."
        return check("daemon", "fail", error.message, stuck if isinstance(error, Unreachable) else error.hint)
    if state["version"] != __version__:
        message = f"It is version {state['version']}, but this goalctl is {__version__}."
        return check("daemon", "warn", message, "goalctl daemon restart")
    return check("daemon", "pass", f"goald {__version__} is running as process {state['pid']}.")


def state_checks(layout: Layout, world: World | None) -> Iterator[Check]:
    home = layout.home
    nearest = next(folder for folder in (home, *home.parents) if os.path.exists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        yield check("state", "fail", f"{nearest} is not a folder that you can write to.", "Mend it, or set GOALD_HOME.")
        return
    if nearest == home and home.stat().st_mode & 0o077:
        yield check("state", "warn", f"Other users can look into {home}.", f"chmod 700 {home}")
    sizes = ", ".join(f"{name} {format_bytes(size)}" for name, size in _sizes(home).items())
    yield check("sizes", "pass", f"{home} holds {sizes or 'nothing yet'}.")
    free = shutil.disk_usage(nearest).free
    status: Status = "fail" if free < FREE_BYTES_MIN else "warn" if free < FREE_BYTES_LOW else "pass"
    fix = "" if status == "pass" else "Free some space, or shorten output_retention."
    yield check("space", status, f"{format_bytes(free)} are free.", fix)
    folders = sorted(layout.workspaces.glob("[!.]*"))
    kept = [f for f in folders if world and (f.name not in world.subjects or world[f.name].finished)]
    if kept:
        message = f"No unfinished work on record uses {', '.join(map(str, kept[:5]))}{', ...' * (len(kept) > 5)}."
        yield check(
            "workspaces", "warn", message, "Unless a dry run is under way, copy out what you want, and delete them."
        )


def _sizes(home: Path) -> dict[str, int]:
    if not (folders := [name for name in _SIZED if (home / name).is_dir()]):
        return {}
    listed = subprocess.run(
        [shutil.which("du", path=os.defpath) or "du", "-sk", *folders], cwd=home, capture_output=True
    )
    return {name.decode(): int(size) << 10 for size, name in map(bytes.split, listed.stdout.splitlines())}


def format_bytes(size: float) -> str:
    for unit, bytes_in_unit in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= bytes_in_unit:
            return f"{round(size / bytes_in_unit, 1):g} {unit}"
    return count(int(size), "byte")


def settings_checks(layout: Layout) -> Iterator[Check]:
    try:
        settings = load_settings()
    except GoaldError as error:
        yield check("settings", "fail", error.message, error.hint)
        return
    path = settings_path()
    yield check("settings", "pass", f"{path} is valid." if path.exists() else f"There is no {path}, so defaults apply.")
    yield _notifications(layout, settings)
    if settings.metrics_file:
        folder = next(filter(os.path.exists, Path(settings.metrics_file).expanduser().parents))
        if folder.is_dir() and os.access(folder, os.W_OK):
            yield check("metrics", "pass", f"They go to {settings.metrics_file}.")
        else:
            yield check("metrics", "fail", f"{folder} is not a folder that you can write to.", "Correct metrics_file.")


def _notifications(layout: Layout, settings: Settings) -> Check:
    if not (urls := settings.notify.urls):
        return check("notifications", "pass", "They are off. Set notify.urls to be told when work ends or needs you.")
    if unknown := [str(number) for number, url in enumerate(urls, 1) if not apprise.Apprise().add(url)]:
        message = f"Apprise does not accept entry {', '.join(unknown)} of notify.urls."  # A URL holds a secret.
        return check("notifications", "fail", message, f"Correct it in {settings_path()}")
    if waiting := len(list(layout.outbox.glob("*/*.json"))):
        message = f"{count(waiting, 'message')} could not be sent yet."
        return check("notifications", "warn", message, "Check the receiver, and the daemon's own log.")
    return check("notifications", "pass", f"They go to {', '.join(url.partition(':')[0] for url in urls)}.")


def git_check() -> Check:
    if shutil.which("git") is None:
        return check("git", "fail", "git is not on the PATH.", "Install git.")
    said = subprocess.run(["git", "--version"], capture_output=True, text=True, errors="replace").stdout.strip()
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < GIT_VERSION_MIN:
        wanted = ".".join(map(str, GIT_VERSION_MIN))
        message = f"{said or 'This git'} may lose a round's tree in a power cut."
        return check("git", "warn", message, f"Install git {wanted} or later.")
    return check("git", "pass", f"{said}.")


def protection_checks(layout: Layout) -> Iterator[Check]:
    bwrap = find_bwrap(os.environ)
    if bwrap:
        message = "In force: bubblewrap hides goald's state from agents and checks, and limits what they can write."
        yield check("sandbox", "pass", message)
    else:
        cause = "is installed, but may not make namespaces here" if shutil.which("bwrap") else "is not installed"
        fix = "Allow unprivileged user namespaces for bwrap." if shutil.which("bwrap") else INSTALL_HINT
        message = (
            f"Not in force: bubblewrap {cause}. Checks and your own commands can read hold-outs and write the log."
        )
        yield check("sandbox", "warn", message, fix)
    if bwrap and _overlays_work(bwrap, layout):
        yield check("overlays", "pass", "In force: pinned tests, canaries and hold-outs run in throwaway overlays.")
    else:
        message = "Not in force: pinned tests, canaries and hold-outs run in copies of the workspace, which is slower."
        yield check("overlays", "warn", message, "It takes bubblewrap 0.11, Linux 5.11 and a local file system.")
    yield _identity(sandboxed=bwrap is not None)


def _overlays_work(bwrap: str, layout: Layout) -> bool:
    """On the state folder's file system, as a verification would."""
    try:
        scratch = Path(tempfile.mkdtemp(prefix=".doctor-", dir=layout.home if layout.home.is_dir() else None))
    except OSError:
        return False
    try:
        lower, upper, work = (tempfile.mkdtemp(dir=scratch) for _ in range(3))
        return works(bwrap, "--overlay-src", lower, "--overlay", upper, work, lower)
    finally:
        remove_folder(scratch)


def _identity(sandboxed: bool) -> Check:
    try:
        list(ancestors(os.getppid()))
    except OSError:
        message = "The daemon cannot follow your processes' ancestry in /proc, so it refuses them as strangers."
        return check("identity", "fail", message, "Mount /proc without hidepid, or join its gid= group.")
    message = "In force: the daemon tells you from agents and checks by the socket's peer and its ancestors."
    if sandboxed:
        return check("identity", "pass", message)
    gap = " Without the sandbox, an agent could get round that by having cron or systemd run its command."
    return check("identity", "warn", message + gap, "Get the sandbox to work.")


def service_checks(home: str) -> Iterator[Check]:
    if unit := systemd.system_service(home):
        yield _unit_check("--system", unit, f"journalctl -u {unit}")
    elif not systemd.has_user_units(home):
        message = (
            "None is installed for this state folder, so after a reboot nothing runs until your next goalctl command."
        )
        yield check("service", "pass", message, "goalctl install systemd")
    else:
        if systemd.user_manager_has_units():
            yield _unit_check("--user", systemd.SERVICE, systemd.JOURNAL_COMMAND)
        else:
            message = "The units are installed, but no systemd that has loaded them answers here."
            yield check("service", "warn", message, "From a login session: goalctl install systemd")
        if systemd.lingers():
            yield check("lingering", "pass", "It is on, so goals keep running while you are logged out.")
        else:
            yield check("lingering", "warn", "It is off, so goals stop when you log out.", "loginctl enable-linger")


def _unit_check(scope: str, unit: str, journal: str) -> Check:
    state = systemd.unit_property(scope, unit, "ActiveState")
    if state == "failed":
        message = f"{unit} has failed. {systemd.unit_property(scope, unit, 'StatusText')}".strip()
        return check("service", "fail", message, f"See {journal}")
    return check("service", "pass" if state else "warn", f"{unit} is {state or 'enabled, but systemd is not running'}.")
