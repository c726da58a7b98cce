"""A project's trees, in a bare git store that no agent can reach."""

import contextlib
import fcntl
import os
import re
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from goald.errors import GoaldError
from goald.files import replace_file
from goald.proof.git import Git, alternates, common_dir_of, finish, join_paths, split_paths

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
LINK_MODE = 0o120000

_CONFIG = b"""[core]
repositoryformatversion = 0
bare = true
quotePath = false
fsync = objects
fsyncMethod = batch
looseCompression = 1
protectNTFS = false
[pack]
compression = 1
[gc]
auto = 0
"""
# A tree's own attributes could otherwise hide a change of bytes, or pass text off as binary.
_ATTRIBUTES = b"* -text -filter -ident -working-tree-encoding !eol !diff\n"
_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "goald"), ("EMAIL", "goald@localhost"))
}
_SEEDED_FROM_FILES = 500
_FILES_PER_PACK = 5000  # git compares each file that it streams into a pack with all the earlier ones.
# In batch mode git 2.39 loses the pack if it also meets a file that is too small for it.
_INTO_A_PACK = ("-c", "core.bigFileThreshold=1", "-c", "core.fsyncMethod=fsync")
_LOOSE_BYTES_MAX = 4 << 20
_creating = threading.Lock()


@dataclass(frozen=True)
class Entry:
    mode: int
    blob: str


@dataclass(frozen=True)
class Change:
    path: str
    before: Entry | None
    after: Entry | None

    @property
    def verb(self) -> str:
        return "added" if self.before is None else "deleted" if self.after is None else "changed"


class Store:
    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir.absolute()

    def git(self, work_tree: Path | None = None, **env: str) -> Git:
        if not (self.git_dir / "HEAD").exists():
            self._create()
        return Git(self.git_dir, work_tree, env)

    def _create(self) -> None:
        with _creating:
            self.git_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in ("objects/pack", "refs/kept", "info"):
                (self.git_dir / folder).mkdir(parents=True, exist_ok=True)
            files = {"config": _CONFIG, "info/attributes": _ATTRIBUTES, "HEAD": b"ref: refs/heads/none\n"}
            for name, content in files.items():
                replace_file(self.git_dir / name, content, durable=True)

    def seed(self, work_tree: Path, paths: Sequence[str]) -> None:
        """Once: packs a large project's files on every core, so that its snapshots need only hash them."""
        if len(paths) < _SEEDED_FROM_FILES:
            return
        with (self.git().git_dir / "seeded").open("a") as marker, tempfile.TemporaryDirectory() as scratch:
            fcntl.flock(marker, fcntl.LOCK_EX)
            if os.fstat(marker.fileno()).st_size:
                return

            def pack_from(first: int) -> None:
                git = self.git(work_tree, GIT_INDEX_FILE=f"{scratch}/{first}")
                listed = join_paths(paths[first : first + _FILES_PER_PACK])
                git(*_INTO_A_PACK, "update-index", "-z", "--add", "--remove", "--stdin", stdin=listed, check=False)

            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(pack_from, range(0, len(paths), _FILES_PER_PACK)))
            marker.write("yes")

    def keep(self, name: str, tree: str) -> None:
        """Objects are flushed as they are written, so only the ref is left to do, and that needs no process."""
        ref = self.git().git_dir / "refs/kept" / quote(name, safe="").replace(".", "%2E").replace("~", "%7E")
        content = f"{tree}\n".encode()
        if not ref.exists() or ref.read_bytes() != content:
            replace_file(ref, content, durable=True)

    def has(self, tree: str) -> bool:
        loose = self.git_dir / "objects" / tree[:2] / tree[2:]
        return loose.exists() or self.git()("cat-file", "-t", tree, check=False) == b"tree\n"

    def diff(self, before: str, after: str, *, bytes_max: int) -> bytes:
        if not (self.has(before) and self.has(after)):
            raise GoaldError("tree-lost", f"Its snapshots are no longer in {self.git_dir}.", "Use git diff instead.")
        return self.patch(before, after, "--binary", bytes_max=bytes_max)

    def patch(self, before: str, after: str, *options: str, paths: Iterable[str] = (), bytes_max: int) -> bytes:
        git = self.git(GIT_LITERAL_PATHSPECS="1")
        with git.start("diff-tree", "-r", "-p", "-M", *options, before, after, "--", *paths) as process:
            patch = process.stdout.read(bytes_max) if process.stdout else b""
            process.kill()
        return patch

    def diffstat(self, before: str, after: str) -> tuple[int, int, int]:
        """Files changed, lines added and lines removed."""
        summary = self.git()("diff-tree", "-r", "-M", "--shortstat", before, after) if before != after else b""
        counts = {word: int(number) for number, word in re.findall(rb"(\d+) (file|insertion|deletion)", summary)}
        return counts.get(b"file", 0), counts.get(b"insertion", 0), counts.get(b"deletion", 0)

    def changes(self, before: str, after: str) -> list[Change]:
        """A rename is a deletion and an addition, so that both names are seen."""
        fields = split_paths(self.git()("diff-tree", "-r", "-z", before, after)) if before != after else []
        found = []
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = summary[1:].split()
            found.append(Change(path, _entry(old_mode, old), _entry(new_mode, new)))
        return found

    def paths(self, tree: str) -> list[str]:
        return split_paths(self.git()("ls-tree", "-r", "-z", "--name-only", tree))

    def read(self, tree: str, path: str) -> bytes | None:
        name = f"{tree}:{path}"
        return self.objects([name]).get(name)

    def objects(self, names: Iterable[str]) -> dict[str, bytes]:
        """The content of each name that is a blob: an object id, or TREE:PATH."""
        asked = [name for name in dict.fromkeys(names) if "\n" not in name and "\0" not in name]
        if not asked:
            return {}
        output = self.git()("cat-file", "--batch", stdin=os.fsencode("".join(f"{name}\n" for name in asked)))
        found, position = {}, 0
        for name in asked:
            start = output.index(b"\n", position) + 1
            header = re.fullmatch(rb"[0-9a-f]+ (\w+) (\d+)\n", output[position:start])
            position = start + int(header[2]) + 1 if header else start
            if header and header[1] == b"blob":
                found[name] = output[start : position - 1]
        return found

    def pack(self) -> None:
        """Stores each version of a file as its difference from another. Nothing is dropped: the log names trees."""
        with contextlib.suppress(FileNotFoundError):  # git is at work there, so there will be another time.
            loose = (*self.git_dir.glob("objects/??/*"), *self.git_dir.glob("refs/kept/*"))
            if sum(file.stat().st_blocks * 512 for file in loose) >= _LOOSE_BYTES_MAX:
                # Unlike a full repack, this takes objects that no ref reaches, and rewrites large packs only rarely.
                self.git()("-c", "core.fsync=all", "-c", "pack.threads=1", "repack", "-d", "-n", "--geometric=2")
                self.git()("-c", "core.fsync=all", "pack-refs", "--all")

    def export(self, user_git_dir: Path, trees: Mapping[str, str], parent: str | None) -> None:
        """Copies trees into the user's repository, as commits on `parent` under the given full ref names."""
        theirs = Git(user_git_dir, env=_IDENTITY)
        base = theirs("rev-parse", "-q", "--verify", f"{parent}^{{tree}}", check=False) if parent else b""
        if theirs("rev-parse", "--show-object-format") == b"sha256\n":
            trees = self._convert(theirs, trees)
        else:
            wanted = "".join(f"{tree}\n" for tree in trees.values()).encode() + (b"^" + base if base else b"")
            both = self.git(None, **alternates(common_dir_of(user_git_dir) / "objects"))
            packed = both("pack-objects", "-q", "--revs", "--window=0", "--stdout", stdin=wanted)
            theirs("unpack-objects", "-q", stdin=packed)
        options = ("--no-gpg-sign", *(("-p", parent) if parent and base else ()))
        updates = b"".join(
            f"update {ref} ".encode() + theirs("commit-tree", *options, "-m", ref.removeprefix("refs/"), tree)
            for ref, tree in trees.items()
        )
        theirs("update-ref", "--no-deref", "--stdin", stdin=updates)

    def _convert(self, theirs: Git, trees: Mapping[str, str]) -> dict[str, str]:
        """Each tree's name in a repository with another hash. A pack cannot go there, but a stream of commits can."""
        ours, parent, ref = self.git(None, **_IDENTITY), list[str](), next(iter(trees))
        for tree in reversed(list(trees.values())):
            parent = ["-p", ours("commit-tree", *parent, "-m", "Export", tree).decode().strip()]
        ours("update-ref", ref, parent[1])
        with ours.start("fast-export", "--use-done-feature", ref) as stream:
            finish(theirs.start("fast-import", "--quiet", "--force", stdin=stream.stdout))
        ours("update-ref", "-d", ref)
        names = theirs("rev-parse", *(f"{ref}~{back}^{{tree}}" for back in range(len(trees))))
        return dict(zip(trees, names.decode().split(), strict=True))


def _entry(mode: str, blob: str) -> Entry | None:
    return Entry(int(mode, 8), blob) if int(mode, 8) else None
