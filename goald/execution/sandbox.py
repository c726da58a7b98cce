"""The bubblewrap sandbox: everything is read-only but what a job is given, and goald's state is hidden."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

INSTALL_HINT = "Install bubblewrap (apt install bubblewrap, dnf install bubblewrap), or pass --no-sandbox."

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
)
_PRIVATE_TMPDIR = "/tmp/.goald"
_CACHES = (
    *(".cache", ".npm", ".bun/install/cache", ".local/share/pnpm/store", ".yarn/berry/cache"),
    *(".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository", ".gradle/caches"),
)
# A socket accepts connections on a read-only mount too, and each of these starts processes outside the sandbox.
_HOST_CONTROL = (
    *("/run/dbus", "/run/systemd/private", "/run/screen", "/run/WSL"),
    *("/run/docker.sock", "/run/podman", "/run/containerd", "/run/libvirt", "/var/snap/lxd/common/lxd/unix.socket"),
)
_SOCKET_VARIABLES = frozenset({"TMUX", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "NVIM", "VSCODE_IPC_HOOK_CLI"})


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """Where paths nest, the deepest rule wins. For the same path: hidden, then read-only, then writable."""

    bwrap: str
    writable: tuple[Path, ...] = ()
    readonly: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    caches: bool = True  # Whether package caches are writable.
    mounts: tuple[str, ...] = ()  # Further bubblewrap arguments, which apply last.

    def wrap(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> list[str]:
        wanted = _resolved((*self.writable, *(package_caches(env) if self.caches else ())))
        writable, readonly = (_not_planted(paths, wanted.values()) for paths in (wanted, _resolved(self.readonly)))
        hidden = set(_resolved(self.hidden).values())
        rules = dict.fromkeys(_named_in_tmp(argv, cwd, env), "--ro-bind")
        rules |= dict.fromkeys(_resolved((*_HOST_CONTROL, f"/run/user/{os.getuid()}")).values(), "hide")
        rules |= dict.fromkeys(writable | _ancestors_within(readonly | hidden, writable), "--bind")
        rules |= dict.fromkeys(readonly, "--ro-bind")
        rules |= dict.fromkeys(hidden, "hide")
        command = [self.bwrap, *_ISOLATION, "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]
        for path, rule in sorted(rules.items()):
            if rule != "hide":
                command += (rule, path, path)
            else:
                command += ("--tmpfs", path) if os.path.isdir(path) else ("--ro-bind", os.devnull, path)
        command += ("--dir", _PRIVATE_TMPDIR, "--setenv", "TMPDIR", _PRIVATE_TMPDIR)
        return [*command, *self.mounts, "--chdir", str(cwd), "--", *argv]


def find_bwrap(env: Mapping[str, str]) -> str | None:
    """The bubblewrap on this PATH, if the kernel lets it work."""
    bwrap = shutil.which("bwrap", path=env.get("PATH", os.defpath))
    return bwrap if bwrap and supports(bwrap) else None


@functools.cache
def supports(bwrap: str, *arguments: str) -> bool:
    return works(bwrap, *arguments)


def works(bwrap: str, *arguments: str) -> bool:
    command = [bwrap, *_ISOLATION, *arguments, "/bin/sh", "-c", ":"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0


def _resolved(paths: Iterable[Path | str]) -> dict[str, str]:
    """Where each leads, if it exists."""
    return {path: os.path.realpath(path) for path in set(map(str, paths)) if os.path.exists(path)}


def package_caches(env: Mapping[str, str]) -> list[str]:
    caches = [f"{env['HOME']}/{name}" for name in _CACHES] if "HOME" in env else []
    return caches + [env[name] for name in ("XDG_CACHE_HOME", "GOCACHE", "GOMODCACHE") if name in env]


def _not_planted(resolved: Mapping[str, str], in_reach: Collection[str]) -> set[str]:
    """A link in a folder that jobs write to could lead a mount to anything, goald's state included."""

    def may_be_planted(path: Path) -> bool:
        links = filter(os.path.islink, (path, *path.parents))
        return any(link.parent.resolve().is_relative_to(folder) for link in links for folder in in_reach)

    return {real for path, real in resolved.items() if path == real or not may_be_planted(Path(path))}


def _ancestors_within(readonly: set[str], writable: set[str]) -> set[str]:
    """A read-only file's folder could be renamed and rebuilt, unless that folder is a mount point too."""
    found: set[str] = set()
    for path in readonly:
        between: list[str] = []
        while (path := os.path.dirname(path)) not in writable and path not in readonly and path != "/":
            between.append(path)
        if path in writable and path not in readonly:
            found.update(between)
    return found


def _named_in_tmp(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> set[str]:
    """The job gets a /tmp of its own. What its command and environment name in the host's stays readable."""
    values = [value for name, value in env.items() if name not in _SOCKET_VARIABLES]
    text = "\n".join((*argv, *values, str(cwd), sys.prefix, sys.base_prefix, __file__))
    names = re.findall(r"(?:/var)?/tmp/[^/\s:;'\"|&<>()]+", text)
    names += re.findall(r"^(?:/var)?/tmp/[^/\n:]+", text, re.MULTILINE)
    return {name for name in names if os.path.exists(name) and os.path.basename(name) not in (".", "..")}
