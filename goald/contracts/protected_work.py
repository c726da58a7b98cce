"""Warns where `protect` covers a file that the work has to write, which would make the goal impossible."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

lazy from wcmatch import glob as wcglob

from goald.contracts.problems import Report, quoted
from goald.domain.contract import CommandCheck, ContainsCheck, Contract, FileCheck

_COMPARISONS_MAX = 200  # Of globs, and of paths. It is only advice, so it may stop early.


def warn_of_protected_work(
    contract: Contract, project: Path | None, report: Report, line_of_glob: Callable[[int], int | None]
) -> None:
    wanted = list(islice(_files_to_write(contract, project), _COMPARISONS_MAX)) if contract.protect else []
    for index, glob in enumerate(contract.protect[:_COMPARISONS_MAX]):
        if covered := next(((reason, path) for reason, path in wanted if _covers(glob, path)), None):
            message = f"`protect` covers {quoted(covered[1])} through {quoted(glob)}, but {covered[0]}"
            fix = "Write the file before the goal starts, or protect only the files that exist."
            report.warning(line_of_glob(index), message, fix, f"protect[{index}]")


def _covers(glob: str, path: str) -> bool:
    folder = os.path.normpath(glob)
    if not path.startswith(re.split(r"/?[*?\[\\]", folder, maxsplit=1)[0]):
        return False  # Most files end here, and are spared the import.
    try:
        return wcglob.globmatch(path, [folder, f"{folder}/**"], flags=wcglob.GLOBSTAR | wcglob.DOTGLOB)
    except ValueError, RecursionError:
        return False


def _files_to_write(contract: Contract, project: Path | None) -> Iterator[tuple[str, str]]:
    def is_missing(path: str) -> bool:
        return project is not None and not os.path.lexists(project / (contract.workspace or "") / path)

    for criterion in (criterion for criterion in contract.criteria if not criterion.invariant):
        match criterion.check:
            case FileCheck(path=path, exists=True) | ContainsCheck(path=path):
                is_there = project is not None and not is_missing(path) and isinstance(criterion.check, FileCheck)
                if not is_there:
                    yield f"{criterion.id} may need the agent to write it", os.path.normpath(path)
            case CommandCheck(run=run) if not re.search(r"\bcd ", run):
                for word in run.split():
                    path = word.strip("'\"").partition("::")[0]
                    if len(path) < 256 and re.fullmatch(r"[\w./-]*\w\.[a-z]{1,4}", path) and is_missing(path):
                        yield f"{criterion.id} runs it and it does not exist yet", os.path.normpath(path)
