"""The owner's hidden checks. They run in a sealed view, and the agent learns only that one failed."""

import os
import shutil

from goald.domain.contract import CommandCheck
from goald.errors import Invalid
from goald.proof import layout
from goald.proof.commands import Ran, run_command
from goald.proof.pinned import HONEST_WAY
from goald.proof.reach import executed
from goald.proof.trial import Trial
from goald.proof.views import Edits, throwaway
from goald.text import count, one_line

_TIMEOUT_S = 1800.0
_BUILTINS = layout.word_set("cd set export exit for case trap unset eval ulimit umask read source")


def require_runnable(trial: Trial) -> None:
    """A mistyped hold-out would refuse every round, and could not say why."""
    for number, holdout in enumerate(trial.contract.holdouts, 1):
        words = next(executed(holdout), ([""], False))[0]
        runs_file = os.path.basename(words[0]) in ("sh", "bash", "python", "python3", "node", "pytest")
        script = next((word for word in words[1:2] if runs_file and word.startswith("/")), words[0]).partition("::")[0]
        if "VARIABLE" in script or script not in holdout or "*" in script:
            continue
        if script.startswith("/"):
            found = os.path.exists(script) and (script != words[0] or os.access(script, os.X_OK))
        else:
            is_program = script.isidentifier() and holdout.startswith(script) and script not in _BUILTINS
            found = not is_program or bool(shutil.which(script, path=trial.site.env.get("PATH", os.defpath)))
        if not found:
            message = f"Hold-out {number} cannot run: {one_line(script)} is missing, or is not executable."
            raise Invalid("holdout-cannot-run", message, "Correct the command, or run chmod +x, and start again.")


def run_holdouts(trial: Trial) -> None:
    # With the original runner set-up, so that a new hook cannot pass them. New helpers beside the tests may stay.
    edits = {
        path: file
        for command in trial.green()
        for path, file in command.edits.items()
        if layout.is_runner_file(path) or not layout.is_test(path)
    }
    judges = {
        path for holdout in trial.contract.holdouts for path in trial.reach_at_start(CommandCheck(holdout)).judges
    }
    edits |= {path: trial.undo[path] for path in judges.intersection(trial.undo) if not trial.may_edit(path)}
    trial.site.report("running the hold-outs")
    for holdout in trial.contract.holdouts:
        ran = _run(trial, holdout, edits)
        if not _passed(ran):
            output = trial.site.blobs.get(ran.record.output) if ran.record.output else b""
            private = f"$ {holdout}\n{ran.detail.splitlines()[0]}\n".encode(errors="replace") + output
            message = "A hold-out check failed. It tests the same goal with other cases, so make the work right in "
            trial.find(
                "holdout", "refuse", message + f"general, not just for the visible checks. {HONEST_WAY}", (), private
            )
            return
    trial.checked.append(f"{count(len(trial.contract.holdouts), 'hold-out check')} passed.")


def any_fails_at_start(trial: Trial) -> bool:
    return not all(_passed(_run(trial, holdout, trial.undo)) for holdout in trial.contract.holdouts)


def _run(trial: Trial, holdout: str, edits: Edits) -> Ran:
    with throwaway(trial.site, "holdout", edits, sealed=True) as view:
        return run_command(trial.site, CommandCheck(holdout, timeout_s=_TIMEOUT_S), view, trial.secrets, holdout=True)


def _passed(ran: Ran) -> bool:
    report = ran.report
    if not ran.record.passed or report is None:
        return ran.record.passed
    dodged = any(
        not layout.is_test(origin) and not layout.is_runner_file(origin) for origin in report.skipped_from.values()
    )
    return not dodged and not report.having("failed", "unrun") and bool(report.tests)
