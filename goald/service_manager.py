"""What goalctl asks of systemd: whether a state folder has a service, and to start or stop it."""

import os
import pwd
import subprocess
from pathlib import Path

from goald.errors import GoaldError
from goald.home import xdg_folder

SERVICE, SOCKET, TEMPLATE = "goald.service", "goald.socket", "goald@.service"
SYSTEM_UNITS = Path("/etc/systemd/system")
JOURNAL_COMMAND = f"journalctl --user -u {SERVICE}"


def user_units() -> Path:
    return Path(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "systemd", "user")


def unit_word(text: str) -> str:
    """One word of an Environment= or Exec line, by the rules of systemd.syntax(7)."""
    text = text.replace("%", "%%")
    if any(character in text for character in " \"'\\;"):
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return text


def systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["systemctl", "--no-ask-password", *arguments]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", "systemctl is not installed")


def unit_property(scope: str, unit: str, name: str) -> str:
    """Empty where no systemd answers."""
    return systemctl(scope, "show", "--value", f"--property={name}", unit).stdout.strip()


def has_user_units(home: str) -> bool:
    """Whether the installed units are those of this state folder."""
    try:
        text = (user_units() / SERVICE).read_text(errors="replace")
    except OSError:
        return False
    endings = [f" {unit_word(f'GOALD_HOME={home}')}\n"]
    if home == os.path.realpath(os.path.expanduser("~/.local/state/goald")):
        endings.append(" GOALD_HOME=%h/.local/state/goald\n")  # The unit as it is shipped, copied by hand.
    return any(ending in text for ending in endings)


def user_manager_has_units() -> bool:
    """With another HOME, the systemd that answers may have units of the same names that are not these."""
    loaded = unit_property("--user", SERVICE, "FragmentPath")
    return bool(loaded) and os.path.realpath(loaded) == os.path.realpath(user_units() / SERVICE)


def start_user_service() -> None:
    """Returns once the daemon is ready."""
    systemctl("--user", "reset-failed", SOCKET, SERVICE)
    started = systemctl("--user", "start", SOCKET, SERVICE)
    if started.returncode:
        cause = unit_property("--user", SERVICE, "StatusText") or started.stderr.strip().partition("\n")[0]
        hint = f"See {JOURNAL_COMMAND}. If goald has moved, run goalctl install systemd again."
        raise GoaldError("no-start", f"systemd did not start the daemon. {cause}", hint)


def stop_user_service(home: str) -> None:
    """The socket goes too, or the next look at the daemon would start it again."""
    if has_user_units(home) and unit_property("--user", SOCKET, "ActiveState") == "active" and user_manager_has_units():
        stopped = systemctl("--user", "stop", SOCKET, SERVICE)
        if stopped.returncode:
            message = f"systemd did not stop the daemon: {stopped.stderr.strip()}"
            raise GoaldError("still-running", message, f"See {JOURNAL_COMMAND}")


def system_service(home: str) -> str | None:
    """The enabled instance of the template that serves this state folder."""
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:
        return None
    unit = f"goald@{user.pw_name}.service"
    serves_home = home == os.path.realpath(f"{user.pw_dir}/.local/state/goald")
    return unit if serves_home and os.path.lexists(SYSTEM_UNITS / "multi-user.target.wants" / unit) else None


def lingers() -> bool:
    """Whether this user's services run while they are logged out."""
    try:
        return Path("/var/lib/systemd/linger", pwd.getpwuid(os.getuid()).pw_name).exists()
    except KeyError:
        return False
