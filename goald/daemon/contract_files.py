"""Locks contracts: from a file or from words, with what the command line adds; and compares a lock with its file."""

import hashlib
import re
from pathlib import Path

from msgspec.structs import replace

from goald.contracts.names import GIVEN_ID_PATTERN, slug, title_from
from goald.daemon.new_goals import require_runnable
from goald.domain.contract import CommandCheck, Contract, Criterion, fingerprint
from goald.domain.goals.amendments import Divergence
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import Additions, Locked
from goald.errors import GoaldError, Invalid
from goald.journal.blobs import Blobs
from goald.settings import load_settings
from goald.text import clip, encodable
lazy from goald.contracts.load import Loaded, load, load_text, require

WORDS_CHARS_MAX = 16_000
_ID_CHARS_WANTED = 40


def require_id(text: str) -> str:
    if not re.fullmatch(GIVEN_ID_PATTERN, text):
        hint = "Use up to 100 letters, digits, hyphens and underscores, starting with a letter or a digit."
        raise Invalid("bad-id", f"{clip(text, 120)!r} cannot be an id.", hint)
    return text


def lock_words(words: str, additions: Additions) -> Locked:
    if not words.strip() or len(words) > WORDS_CHARS_MAX:
        hint = "Say in a sentence what should become true; for more, write a contract with goalctl new."
        raise Invalid("bad-goal", f"A goal in words has 1 to {WORDS_CHARS_MAX:,} characters.", hint)
    if any(text != encodable(text) for text in (words, *additions.until, *additions.holdouts, *additions.protect)):
        raise Invalid("not-utf-8", "The goal or one of its checks is not valid UTF-8.", "Convert it, and try again.")
    if not additions.until:
        raise Invalid("no-check", "A goal in words needs a check that proves it.", "Add --until CMD.")
    bare = Contract(slug(words, _ID_CHARS_WANTED), title_from(words), words.strip(), ())
    contract = with_additions(bare, additions)
    return Locked(contract, fingerprint(contract))


def lock_loaded(loaded: Loaded, additions: Additions, blobs: Blobs) -> Locked:
    contract = with_additions(require(loaded), additions)
    return Locked(contract, blobs.put(loaded.text.encode(), durable=True), loaded.format)


def with_additions(contract: Contract, additions: Additions) -> Contract:
    if not all(command.strip() for command in (*additions.until, *additions.holdouts)):
        raise Invalid("empty-check", "A check's command is empty, so it could never fail.", "Give a command.")
    timeout_s = load_settings().check_timeout.seconds if additions.until else 0
    last = max((int(c.id[1:]) for c in contract.criteria if re.fullmatch(r"C\d+", c.id)), default=0)
    added = [
        Criterion(f"C{number}", f"`{command}` succeeds", CommandCheck(command, timeout_s=timeout_s))
        for number, command in enumerate(additions.until, last + 1)
    ]
    return replace(
        contract,
        id=require_id(additions.id or contract.id),
        criteria=tuple(sorted((*contract.criteria, *added), key=lambda criterion: criterion.invariant)),
        protect=tuple(dict.fromkeys((*contract.protect, *additions.protect))),
        allow_test_edits=tuple(dict.fromkeys((*contract.allow_test_edits, *additions.allow_test_edits))),
        holdouts=tuple(dict.fromkeys((*contract.holdouts, *additions.holdouts))),
    )


def lock_amendment(goal: Goal, loaded: Loaded, blobs: Blobs) -> Locked:
    """The goal keeps its id and what the command line added. A file's criteria replace those given in words."""
    additions = replace(goal.additions, id=goal.id, until=goal.additions.until if goal.source else ())
    if goal.source and goal.additions.id is None and loaded.contract and loaded.contract.id != goal.id:
        message = f"That is the contract of {loaded.contract.id}, not of {goal.id}."
        raise Invalid("other-goal", message, "An amendment keeps the id. For a new goal, use supersedes.")
    locked = lock_loaded(loaded, additions, blobs)
    require_runnable(locked.contract, goal.options, Path(goal.options.checkout or goal.project))
    return locked


def find_divergence(goal: Goal, blobs: Blobs) -> Divergence | None:
    if goal.source is None:
        return None
    path, known = Path(goal.source), (goal.locked.lock, *goal.tolerated_on_disk)
    if not path.exists():
        in_reach = path.is_relative_to(goal.workspace) and "deleted" not in known
        return Divergence("deleted", None, "It has been deleted.") if in_reach else None
    on_disk = "unreadable"
    try:
        if path.is_file():
            with path.open("rb") as file:
                on_disk = hashlib.file_digest(file, "sha256").hexdigest()
        if on_disk in known:
            return None
        loaded = load(path, project := Path(goal.project))
        # The other formats double as the agent's checklist, so only their meaning is locked. That meaning draws on the
        # repository's own commands, so the locked text is read afresh too.
        if loaded.contract and loaded.format == goal.locked.format != "goal/v1":
            if loaded.contract == goal.contract:
                return None
            if loaded.contract == load_text(blobs.get(goal.locked.lock).decode(), path, project).contract:
                return None
        return Divergence(on_disk, lock_amendment(goal, loaded, blobs))
    except (GoaldError, OSError) as error:
        return Divergence(on_disk, None, clip(str(error), 2000))
