"""`install systemd` and `uninstall systemd`: the units, with this machine's paths."""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

import goald
from goald import service_manager as systemd
from goald.cli.output import print_json, show
from goald.errors import Invalid, Refused
from goald.files import replace_file
from goald.home import SOCKET_NAME, SOCKET_PATH_BYTES_MAX, find_home, xdg_folder
from goald.service_manager import SERVICE, SOCKET, TEMPLATE, systemctl, unit_word

_MARK = "`goalctl install systemd"  # In the first comment of each unit.
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_WANTED_BY = {SERVICE: "default.target", SOCKET: "sockets.target"}
_LINGER = "User services end when you log out. To keep goals running, turn on lingering: loginctl enable-linger"
_LINGERS = "Lingering is on, so goals keep running while you are logged out."


def add_unit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--system", action="store_true", help="for systemd: the system template goald@.service, as root"
    )


def install_units(args: argparse.Namespace) -> int:
    home = find_home()
    units = _system_units() if args.system else _user_units(home)
    _require_ours(list(units))
    links = {} if args.system else _links()
    if not (args.dry_run or args.system or systemd.has_user_units(home)) and systemd.user_manager_has_units():
        message = f"{systemd.user_units() / SERVICE} serves another state folder."
        raise Refused("other-home", message, "Run goalctl uninstall systemd first.")
    if not args.dry_run:
        _write(units, links)
    started = False
    if args.system:
        notes = ["Start it for a user, who then needs no lingering: systemctl enable --now goald@USER.service"]
        if not args.dry_run:
            systemctl("--system", "daemon-reload")
    else:
        started = not args.dry_run and _start()
        notes = [] if args.dry_run else [_how_it_runs(started)]
        notes.append(_LINGERS if systemd.lingers() else _LINGER)
    return _report(args, "Would write" if args.dry_run else "Wrote", [*units, *links], notes, started=started)


def uninstall_units(args: argparse.Namespace) -> int:
    units = [systemd.SYSTEM_UNITS / TEMPLATE] if args.system else [systemd.user_units() / name for name in _WANTED_BY]
    _require_ours(units)
    if args.system and (enabled := sorted(systemd.SYSTEM_UNITS.glob("*.wants/goald@*.service"))):
        names = " ".join(link.name for link in enabled)
        raise Refused("in-use", f"The template is in use by {names}.", f"First: systemctl disable --now {names}")
    present = [path for path in (*units, *(() if args.system else _links())) if os.path.lexists(path)]
    if present and not args.dry_run:
        if not args.system and systemd.user_manager_has_units():
            systemctl("--user", "stop", SOCKET, SERVICE)
        try:
            for path in present:
                path.unlink()
        except OSError as error:
            raise _not_writable(error) from None
        systemctl("--system" if args.system else "--user", "daemon-reload")
    note = (
        "Goals and their record stay, and any goalctl command starts the daemon."
        if present
        else "No units are installed."
    )
    return _report(args, "Would remove" if args.dry_run else "Removed", present, [note])


def _shipped(name: str) -> str:
    package = Path(goald.__file__).parent
    in_wheel = package / "unit_files"
    return ((in_wheel if in_wheel.is_dir() else package.parent / "systemd") / name).read_text()


def _filled(name: str, environment: dict[str, str], **settings: str) -> str:
    for path in (sys.executable, *environment.values()):
        if not path.isprintable():
            raise Invalid(
                "bad-path", f"A systemd unit cannot hold the path {path!r}.", "Use one with plain characters."
            )
    if re.search(r"[\"'\\]", sys.executable):
        message = f"systemd runs no program with a quote or a backslash in its path, as {sys.executable} has."
        raise Invalid("bad-path", message, "Install goald in another folder.")
    folders = [os.path.dirname(os.path.abspath(git))] if (git := shutil.which("git")) else []
    environment = {"PATH": ":".join(dict.fromkeys((*folders, *_SYSTEM_PATH))), **environment}

    settings |= {
        "Environment": " ".join(unit_word(f"{key}={value}") for key, value in environment.items()),
        "ExecStart": f"{unit_word(sys.executable)} -P -m goald.daemon",
        "ExecStartPre": f"{unit_word(f'-{sys.executable}')} -P -m goald.cli daemon stop",
    }
    return re.sub(
        f"^({'|'.join(settings)})=.*", lambda line: f"{line[1]}={settings[line[1]]}", _shipped(name), flags=re.M
    )


def _user_units(home: str) -> dict[Path, str]:
    environment = {"XDG_CONFIG_HOME": xdg_folder("XDG_CONFIG_HOME", "~/.config"), "GOALD_HOME": home}
    socket = os.path.join(home, SOCKET_NAME)
    # Where the path is too long for systemd, the daemon opens the socket in its state folder itself.
    listen = socket.replace("%", "%%") if len(os.fsencode(socket)) <= SOCKET_PATH_BYTES_MAX else f"%t/{SOCKET_NAME}"
    return {systemd.user_units() / name: _filled(name, environment, ListenStream=listen) for name in _WANTED_BY}


def _system_units() -> dict[Path, str]:
    return {systemd.SYSTEM_UNITS / TEMPLATE: _filled(TEMPLATE, {})}


def _links() -> dict[Path, Path]:
    """What `systemctl enable` would make. That needs a running systemd, and this does not."""
    folder = systemd.user_units()
    return {folder / f"{target}.wants" / name: folder / name for name, target in _WANTED_BY.items()}


def _require_ours(units: list[Path]) -> None:
    for path in units:
        if os.path.lexists(path) and not (path.is_file() and _MARK in path.read_text(errors="replace")):
            raise Refused("foreign-unit", f"goalctl did not write {path}, so it is left alone.", "Move it away first.")


def _write(units: dict[Path, str], links: dict[Path, Path]) -> None:
    try:
        for path in (*units, *links):
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in units.items():
            replace_file(path, text.encode(), durable=True, mode=0o644)
        for link, unit in links.items():
            link.unlink(missing_ok=True)
            link.symlink_to(unit)
    except OSError as error:
        raise _not_writable(error) from None


def _not_writable(error: OSError) -> Refused:
    message = f"Cannot change {os.path.dirname(error.filename or '') or 'the units'}: {error.strerror}."
    return Refused("not-writable", message, "The system template needs root; user units need only your own folder.")


def _start() -> bool:
    systemctl("--user", "daemon-reload")
    if not systemd.user_manager_has_units():
        return False
    systemctl("--user", "stop", SOCKET, SERVICE)  # One that already runs may have other paths.
    systemd.start_user_service()
    return True


def _how_it_runs(started: bool) -> str:
    if started:
        return f"The daemon now runs under systemd. Its log: {systemd.JOURNAL_COMMAND}"
    return "No systemd has loaded them here. They apply from its next start; until then goalctl starts the daemon."


def _report(args: argparse.Namespace, verb: str, paths: list[Path], notes: list[str], **facts: bool) -> int:
    if args.json:
        files = list(map(str, paths))
        print_json({"harness": "systemd", "dry_run": args.dry_run, "files": files, "notes": notes, **facts})
    else:
        for line in (*(f"{verb} {path}" for path in paths), *notes):
            show(line)
    return 0
