"""A goal's attempts: its rounds and its reviews."""

import contextlib
from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from goald.daemon.effects.agent_jobs import AgentOrder, tidy_up
from goald.daemon.effects.handoffs import read_handoff
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.supervision import Attempt, Outcome, adapter_for, supervise
from goald.daemon.effects.surroundings import desk_of, job_env, signal_variables, store_of, tracker_of
from goald.daemon.host import Activity, Host
from goald.daemon.layout import Layout
from goald.daemon.reconciler import in_thread
from goald.domain.attempts import Usage
from goald.domain.base import Event
from goald.domain.batches import rules as batches
from goald.domain.batches.state import Batch
from goald.domain.goals import outcomes
from goald.domain.goals.events import AttemptEnded, AttemptStarted
from goald.domain.goals.limits import is_exhausted
from goald.domain.goals.signalling import RESIDENT_AGENT
from goald.domain.goals.state import Goal
from goald.errors import GoaldError, Invalid
from goald.journal.blobs import Blobs
from goald.projections.prompt import SIDE_CONTEXT_CHARS_MAX, round_prompt
from goald.proof.guards import holdout_paths, readonly_paths
from goald.proof.review import UnreadableReview, read_review, review_prompt
from goald.settings import load_settings
from goald.text import clip_start
lazy from goald.contracts.side_files import side_context

MESSAGE_CHARS_MAX = 2000


async def run_attempt(host: Host, stream: str, started: AttemptStarted) -> None:
    layout, goal, now = host.layout, host.goal(stream).copy(), host.now()
    env = layout.env_if_kept(stream)

    async def enforce_budget(usage: Usage) -> None:
        if started.role == "worker" and is_exhausted(host.goal(stream), host.now(), usage):
            await host.commits.insist(
                lambda t: t.record(stream, outcomes.over_budget(host.goal(stream), started.number))
            )
        if (batch := goal.parent) and _over_total_budget(host, batch):
            await host.commits.insist(lambda transaction: transaction.record(batch, _over_total_budget(host, batch)))

    price = None
    with contextlib.suppress(Invalid):  # Broken settings are reported when the job is made.
        price = load_settings().for_agent(started.agent.name).price
    cost_usd_max = _cost_left(host, goal) if started.role == "worker" else None
    attempt = Attempt(
        stream=stream,
        number=started.number,
        transcript=adapter_for(started.agent).transcript(env),
        price=price,
        make_order=partial(_order, layout, goal, started, now, cost_usd_max),
        tracker=tracker_of(layout, goal),
        queue=goal.options.queue,
        must_stop=lambda: started.number in host.goal(stream).stop_requests,
        on_usage=enforce_budget,
        resident=goal.resident == started,
    )
    outcome = await supervise(host, attempt)
    redactor = Redactor(env)
    ended = redactor.record(await in_thread(lambda: _ended(layout, goal, started, outcome, redactor)))
    await host.commits.insist(lambda transaction: transaction.record(stream, [ended]))


def _over_total_budget(host: Host, stream: str) -> list[Event]:
    batch = host.world.get(stream, Batch)
    running = (host.activity.get(member.stream, Activity()).usage for member in batch.members)
    return batches.cut_off_if_spent(batch, batches.goals_of(batch, host.world), sum(filter(None, running), Usage()))


def _cost_left(host: Host, goal: Goal) -> float | None:
    limits = [(goal.budget, goal.usage)]
    if goal.parent:
        batch = host.world.get(goal.parent, Batch)
        limits.append((batch.budget, batches.total_usage(batches.goals_of(batch, host.world).values())))
    return min((budget.cost_usd - (usage.cost_usd or 0) for budget, usage in limits if budget.cost_usd), default=None)


def _order(
    layout: Layout, goal: Goal, started: AttemptStarted, now: datetime, cost_usd_max: float | None
) -> AgentOrder:
    folder, workspace = layout.attempt(goal.stream, started.number), Path(goal.workspace)
    if goal.first is None or goal.verdict is None:
        raise AssertionError("an attempt began before the first run")
    variables = {"GOALD_GOAL": goal.id, "GOALD_ROUND": str(started.round)}
    readonly: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    if started.role == "worker":
        variables["GOALD_HANDOFF"] = str(desk_of(folder) / "handoff.json")
        signals = layout.signals(goal.stream, RESIDENT_AGENT)
        variables |= signal_variables(signals)
        if RESIDENT_AGENT in goal.mailboxes:
            signals.mkdir(mode=0o700, parents=True, exist_ok=True)
            writable = (signals,)
        prompt = round_prompt(goal, now, _side_context(goal))
        if goal.options.binds_paths:
            readonly = readonly_paths(tracker_of(layout, goal), goal.contract, goal.first.tree)
        if goal.source and goal.locked.format == "goal/v1":
            readonly += (Path(goal.source),)
    else:
        claim = f"{goal.handoff.summary}\n{goal.handoff.evidence}" if goal.handoff else ""
        claim = claim.strip() or (goal.last_round.message if goal.last_round else "")
        store, blobs = store_of(layout, goal.project), Blobs(layout.blobs)
        prompt = review_prompt(store, goal.contract, goal.first.tree, goal.verdict, started.subjects, claim, blobs)
    env = job_env(layout, goal.stream, folder, **variables)
    return AgentOrder(
        agent=started.agent,
        role=started.role,
        prompt=prompt,
        project=Path(goal.project),
        workspace=workspace,
        folder=folder,
        env=env,
        options=goal.options,
        writable=writable,
        readonly=readonly,
        resident=goal.options.resident and started.role == "worker",
        hidden=holdout_paths(goal.contract, workspace, env),
        readable=tuple(Path(goal.project, Path(path).expanduser()) for path in goal.contract.verification.read),
        cost_usd_max=cost_usd_max,
    )


def _side_context(goal: Goal) -> str:
    if goal.source is None:
        return ""
    return side_context(Path(goal.source), SIDE_CONTEXT_CHARS_MAX)


def _ended(layout: Layout, goal: Goal, started: AttemptStarted, outcome: Outcome, redactor: Redactor) -> AttemptEnded:
    folder, result = layout.attempt(goal.stream, started.number), outcome.result
    handoff, complaints = read_handoff(desk_of(folder) / "handoff.json") if started.role == "worker" else (None, ())
    ended = AttemptEnded(
        started.number,
        outcome.ending,
        outcome.exit_code,
        outcome.seconds,
        result.usage,
        result.failure,
        handoff,
        clip_start(redactor.text(result.final_message.strip()), MESSAGE_CHARS_MAX),
        (*tidy_up(Path(goal.workspace), folder, outcome), *complaints),
        worker=outcome.worker,
    )
    if started.role == "worker" or result.failure or (outcome.ending, outcome.exit_code) != ("exited", 0):
        return ended
    try:
        tree = tracker_of(layout, goal).snapshot()
        if tree != goal.tree:
            return replace(ended, tree_moved=True, notices=("The tree changed during the review.",))
        store, workspace = store_of(layout, goal.project), Path(goal.workspace)
        review = read_review(store, goal.contract, tree, started.subjects, result.final_message, workspace, goal.source)
    except (UnreadableReview, GoaldError, OSError) as error:
        return replace(ended, notices=(*ended.notices, str(error)))
    return replace(ended, review=review)
