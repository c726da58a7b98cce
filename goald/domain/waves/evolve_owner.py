"""How the owner's resumes, proof bundles, reruns and decisions change a wave."""

from goald.domain.base import Event, folds
from goald.domain.waves import events
from goald.domain.waves.evolve import invalidate, reopen
from goald.domain.waves.evolve_records import touch
from goald.domain.waves.plan import STAGES
from goald.domain.waves.state import Bundle, Part, Tries, Wave


@folds(events.WaveResumed)
def _resumed(wave: Wave, event: events.WaveResumed) -> None:
    wave.trouble, wave.audit, wave.review_tries = "", None, Tries()
    wave.limited_until.clear()
    for seat in wave.seats.values():
        seat.refusals, seat.tries = 0, Tries()
    if wave.status == "needs-decision":
        for part in wave.all_parts():
            if part.state in ("refused", "conflict"):
                reopen(wave, part, "", event)
        for task in wave.tasks.values():
            if task.assignee and wave.seats[task.assignee].attempt is None:
                task.served, task.escalated = False, ""


@folds(events.TermsChanged)
def _terms_changed(wave: Wave, event: events.TermsChanged) -> None:
    wave.terms, wave.budget = event.terms, event.budget


@folds(events.BundleRegistered)
def _bundle_registered(wave: Wave, event: events.BundleRegistered) -> None:
    if event.supersedes:
        wave.bundles[event.supersedes].state = "superseded"
    wave.bundles[f"p{event.seq}"] = Bundle(event)
    _bundles_changed(wave, event.agent, event)


@folds(events.BundleRevoked)
def _bundle_revoked(wave: Wave, event: events.BundleRevoked) -> None:
    wave.bundles[event.bundle].state = "revoked"
    _bundles_changed(wave, wave.bundles[event.bundle].registered.agent, event)


def _bundles_changed(wave: Wave, agent: str, event: Event) -> None:
    touch(wave, agent, event)
    wave.audit = None
    if wave.step and (wave.step.kind == "audit" or wave.step.agent == agent):
        wave.step = None
    part = wave.parts["implementation"][agent]
    if part.state in ("refused", "unmerged", "accepted"):
        part.state, part.rejudged = "unjudged", True


@folds(events.RerunRequested)
def _rerun_requested(wave: Wave, event: events.RerunRequested) -> None:
    wave.reruns[f"rerun-{event.seq}"] = event


def parts_to_rerun(wave: Wave, rerun: events.RerunRequested) -> list[Part]:
    if rerun.agents:
        return [part for agent in rerun.agents for part in wave.parts_of(agent)]
    return list(wave.parts[rerun.stage].values()) if rerun.stage else []


@folds(events.RerunEnded)
def _rerun_ended(wave: Wave, event: events.RerunEnded) -> None:
    rerun = wave.reruns.pop(event.rerun)
    if not event.applied:
        return
    parts = parts_to_rerun(wave, rerun)
    later = wave.parts_after(min((part.stage for part in parts), key=STAGES.index))
    wave.trouble, wave.verified, wave.review, wave.audit = "", None, None, None
    invalidate(wave, later, "An earlier stage has been run again.", event)
    for part in parts:
        if part.state == "inspecting":  # The host could not do that, and the owner gives it up.
            wave.seats[part.agent].turn = None
        reopen(wave, part, f"The owner asked for a rerun. {rerun.reason}".strip(), event)
    for part in (*parts, *later):
        wave.seats[part.agent].refusals, wave.seats[part.agent].tries = 0, Tries()


@folds(events.DecisionOpened)
def _decision_opened(wave: Wave, event: events.DecisionOpened) -> None:
    wave.decisions[f"d{event.seq}"] = event


@folds(events.DecisionClosed)
def _decision_closed(wave: Wave, event: events.DecisionClosed) -> None:
    decision = wave.decisions.pop(event.decision)
    if event.choice == "accept" and decision.kind in ("unproven", "test-edits"):
        wave.approvals[decision.kind] = wave.revision
    elif decision.kind == "overdue" and event.choice != "withdrawn":
        wave.overdue_seen[decision.about] = wave.mailboxes[decision.about].unacked_since
