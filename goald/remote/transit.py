"""Trees on their way between machines: as commits on a git remote, under refs/goald/."""

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from goald.errors import GoaldError, Invalid
from goald.execution.clones import Git
from goald.proof.store import EMPTY_TREE
from goald.remote.messages import Work
from goald.settings import load_settings

TRANSIT_FAILED = "transit-failed"  # The code of an error that may pass.
_PAUSES_S = (0.5, 2, 4, 8, 16)
_PUSH = ("push", "--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
_VARIABLES = {
    # The same tree on the same parent is the same commit, so that nothing travels twice.
    **{
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (("NAME", "goald"), ("EMAIL", "goald@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
    },
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "120",
}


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
        return Git(self.folder, self.env, **_VARIABLES, **self.variables)

    def commit(self, tree: str, parent: str | None) -> str:
        return self.git("commit-tree", "--no-gpg-sign", *(("-p", parent) if parent else ()), "-m", "goald", tree)

    def commit_work(self, work: Work, parent: str) -> str:
        return self.commit(work.tree, parent if work.carried == EMPTY_TREE else self.commit(work.carried, parent))

    def push(self, commit: str, ref: str) -> None:
        self._insist(*_PUSH, "--", self.url, f"+{commit}:{ref}")

    def fetch(self, ref: str, known: str | None = None) -> None:
        """Only its objects. `known` is a commit that both sides have."""
        self._insist(*_FETCH, *([f"--negotiation-tip={known}"] if known else ()), "--", self.url, ref)

    def remove(self, ref: str) -> None:
        self.git.optional(*_PUSH, "--", self.url, f":{ref}")

    def require_access(self) -> None:
        try:
            self.git(*_PUSH, "--dry-run", "--", self.url, ":refs/goald/none")
        except GoaldError as error:
            hint = "Workspaces travel through it, so you must be able to push there without a prompt."
            raise Invalid("no-remote", self._explained(error), hint) from None

    def _insist(self, *arguments: str) -> None:
        for pause_s in (*_PAUSES_S, None):
            try:
                self.git(*arguments)
            except GoaldError as error:
                if pause_s is None or self.impatient.wait(pause_s):
                    hint = "The daemon and every worker must be able to fetch and push refs/goald/ there."
                    raise GoaldError(TRANSIT_FAILED, self._explained(error), hint) from None
            else:
                return

    def _explained(self, error: GoaldError) -> str:
        shown = without_credentials(self.url)
        return f"Cannot use the git remote {shown}. {error.message.replace(self.url, shown)}"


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
