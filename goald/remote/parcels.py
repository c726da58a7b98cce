"""Git objects, sealed for their way through a git remote that may be public.

A parcel is a commit whose files are the encrypted pieces of one pack. The pack leaves out what earlier parcels of its
chain held, and the first parcel's parent, if it has one, is a commit that the remote had already.
"""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from goald.errors import GoaldError
from goald.proof.git import Git, finish

PIECE_BYTES = 16 << 20  # Git hosts refuse large files.
_NONCE_BYTES = 12
_LOOSE_OBJECTS_MAX = 100  # As for git's own transfers.
_IDENTITY = ("-c", "user.name=goald", "-c", "user.email=goald@localhost")


def new_key() -> bytes:
    return AESGCM.generate_key(bit_length=256)


def seal(git: Git, key: bytes, wanted: Iterable[str], known: Iterable[str], parent: str | None) -> str:
    """Returns a parcel of what the `wanted` commits and trees need, beyond the `known` ones."""
    entries = b""
    for number, piece in enumerate(pack(git, wanted, known)):
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + AESGCM(key).encrypt(nonce, piece, None)
        blob = git("-c", "core.looseCompression=0", "hash-object", "-w", "--stdin", stdin=sealed)
        entries += b"100644 blob %s\t%06d\n" % (blob.strip(), number)
    tree = git("mktree", stdin=entries).decode().strip()
    return git(*_IDENTITY, "commit-tree", *(("-p", parent) if parent else ()), "-m", "goald", tree).decode().strip()


def unseal(git: Git, key: bytes, parcel: str, base: str | None, opened: Path) -> None:
    """Adds the objects of a parcel and of its chain. `opened` is a folder that remembers which are done."""
    opened.mkdir(exist_ok=True)
    chain = git("rev-list", "--first-parent", parcel, *([f"^{base}"] if base else ())).decode().split()
    for link in reversed(list(itertools.takewhile(lambda link: not (opened / link).exists(), chain))):
        blobs = (line.split()[2] for line in git("ls-tree", link).decode().splitlines())
        unpack(git, (_decrypted(key, git("cat-file", "blob", blob)) for blob in blobs))
        (opened / link).touch()


def pack(git: Git, wanted: Iterable[str], known: Iterable[str]) -> Iterator[bytes]:
    """In pieces, so that its size does not matter."""
    revisions = "".join(f"{name}\n" for name in (*wanted, *(f"^{name}" for name in known)))
    with git.start("pack-objects", "-q", "--revs", "--window=0", "--stdout") as process:
        assert process.stdin and process.stdout
        process.stdin.write(f"{revisions}\n".encode())  # An empty line ends the list.
        process.stdin.flush()
        yield from iter(partial(process.stdout.read, PIECE_BYTES), b"")
        finish(process)


def unpack(git: Git, pieces: Iterator[bytes]) -> None:
    first = next(pieces)
    objects = int.from_bytes(first[8:12])
    command = ("index-pack", "--stdin") if objects > _LOOSE_OBJECTS_MAX else ("unpack-objects", "-q")
    with git.start(*command) as process:
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):  # It has failed, and will say why.
            process.stdin.writelines(itertools.chain([first], pieces))
        finish(process)


def _decrypted(key: bytes, sealed: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    except InvalidTag, ValueError:
        message = "A workspace on the git remote was not sealed with this work's key."
        raise GoaldError("bad-parcel", message, "See who else pushes to refs/goald/ there.") from None
