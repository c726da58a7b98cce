"""The git remote through which parcels travel between machines, under refs/goald/."""

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from goald.errors import GoaldError, Invalid
from goald.execution.clones import Git
from goald.settings import load_settings

TRANSIT_FAILED = "transit-failed"  # The code of an error that may pass.
FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
_PUSH = ("push", "--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
_PAUSES_S = (0.5, 2, 4, 8, 16)
_GIVE_UP_WHEN_STALLED = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
_BRANCHES_MAX = 1000


@dataclass(frozen=True)
class GitRemote:
    """`folder` is a repository whose settings, with the user's own, say how to reach `url`."""

    url: str
    folder: Path
    env: Mapping[str, str]
    variables: Mapping[str, str] = field(default_factory=dict)
    impatient: threading.Event = field(default_factory=threading.Event)  # Once set, a failure is not tried again.

    @property
    def git(self) -> Git:
        return Git(self.folder, self.env, **_GIVE_UP_WHEN_STALLED, **self.variables)

    def push(self, commit: str, ref: str) -> None:
        self._insist(*_PUSH, "--", self.url, f"+{commit}:{ref}")

    def fetch(self, ref: str, known: str | None = None) -> None:
        """Only its objects. `known` is a commit that both sides have."""
        self._insist(*FETCH, *([f"--negotiation-tip={known}"] if known else ()), "--", self.url, ref)

    def remove(self, ref: str) -> None:
        self.git.optional(*_PUSH, "--", self.url, f":{ref}")

    def remove_all_in(self, folder: str) -> None:
        """--prune removes each ref that has no counterpart here, and the source names none."""
        self.git.optional(*_PUSH, "--prune", "--", self.url, f"refs/goald-none/*:{folder}/*")

    def newest_published(self, head: str) -> str | None:
        """The newest commit in the history of `head` that is known to be on a branch of the remote."""
        tips = [line.split()[0] for line in self._insist("ls-remote", "--heads", "--", self.url).splitlines()]
        if head in tips:
            return head
        self.git.optional(*FETCH, "--", self.url, "HEAD")  # It may have moved on since the owner last fetched it.
        listed = "".join(f"{tip}\n" for tip in tips).encode()
        known = self.git("rev-list", "--no-walk", "--ignore-missing", "--stdin", stdin=listed).split() if tips else []
        return self.git.optional("merge-base", head, *known[:_BRANCHES_MAX]) if known else None

    def require_access(self) -> None:
        try:
            self.git(*_PUSH, "--dry-run", "--", self.url, ":refs/goald/none")
        except GoaldError as error:
            hint = "Workspaces travel through it, so you must be able to push there without a prompt."
            raise Invalid("no-remote", self._explained(error), hint) from None

    def _insist(self, *arguments: str) -> str:
        pauses_s = list(_PAUSES_S)
        while True:
            try:
                return self.git(*arguments)
            except GoaldError as error:
                if not pauses_s or self.impatient.wait(pauses_s.pop(0)):
                    hint = "The daemon and every worker must be able to fetch and push refs/goald/ there."
                    raise GoaldError(TRANSIT_FAILED, self._explained(error), hint) from None

    def _explained(self, error: GoaldError) -> str:
        shown = without_credentials(self.url)
        return f"Cannot use the git remote {shown}. {error.message.replace(self.url, shown)}"


def refs_of(stream: str, kind: str) -> str:
    """A stream's name may have what a ref's may not, such as two dots."""
    return f"refs/goald/{stream.replace('.', '-')}/{kind}"


def find_remote(work_tree: Path, env: Mapping[str, str]) -> GitRemote:
    name = load_settings().remote.git_remote
    url = Git(work_tree, env).optional("remote", "get-url", "--push", "--", name)
    if url is None and not re.search("[:/]", name):
        hint = f"Add it with git remote add {name} URL, or set git_remote under [remote] in config.toml."
        raise Invalid("no-remote", f"--on sends workspaces through the git remote {name}, and there is none.", hint)
    url = url or name
    is_path = not re.match("[^/]+:", url)
    return GitRemote(os.path.abspath(work_tree / os.path.expanduser(url)) if is_path else url, work_tree, env)


def without_credentials(url: str) -> str:
    """Over HTTP a user's name is often a token. Over SSH it is needed, and is no secret."""
    url = re.sub(r"(?i)^((?:https?|ftps?)://)[^/]*@", r"\1", url)
    return re.sub(r"^([\w+]+://[^/:@]*):[^/]*@", r"\1@", url)
