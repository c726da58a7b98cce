"""A wave's attempts: its agents, and its reviewer."""

import contextlib
import functools
import os
from importlib.resources import files
from pathlib import Path

import msgspec
from msgspec.structs import replace

from goald.daemon.effects.agent_jobs import AgentOrder, tidy_up
from goald.daemon.effects.handoffs import read_handoff
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.supervision import Attempt, Outcome, adapter_for, supervise
from goald.daemon.effects.surroundings import desk_of, signal_variables, store_of
from goald.daemon.host import Host
from goald.daemon.layout import Layout
from goald.daemon.reconciler import in_thread
from goald.daemon.waves import gitwork, workspaces
from goald.daemon.waves.workspaces import Start, env_in, merged_tracker, workspace_of
from goald.domain.attempts import Usage
from goald.domain.base import Event
from goald.domain.evidence import OUTCOME, Review
from goald.domain.waves.events import REVIEWER, Account, AttemptEnded, AttemptStarted, AttemptStopRequested
from goald.domain.waves.limits import overspent
from goald.domain.waves.marker_parser import read_markers
from goald.domain.waves.plan import RESIDENT_SKILL, WaveAgent
from goald.domain.waves.state import Wave
from goald.errors import GoaldError, Invalid
from goald.execution.jobs import Runner
from goald.files import replace_file
from goald.projections.waves.prompt import CONDUCT_SKILL, agent_prompt
from goald.proof.guards import holdout_paths, readonly_paths
from goald.proof.review import UnreadableReview, read_review, review_prompt
from goald.settings import load_settings
from goald.text import clip_start, one_line

MESSAGE_CHARS_MAX = 2000
START_FILE = "start.json"

_running_usage: dict[str, dict[int, Usage]] = {}  # By stream, then by attempt.


def running_usage(stream: str) -> Usage:
    return sum(_running_usage.get(stream, {}).values(), Usage())


async def run_attempt(host: Host, stream: str, started: AttemptStarted) -> None:
    wave, env = host.world.get(stream, Wave).copy(), host.layout.env_if_kept(stream)

    def over_budget() -> list[Event]:
        wave = host.world.get(stream, Wave)
        if overspent(wave, host.now(), running_usage(stream)) is None:
            return []
        return [AttemptStopRequested(number, "budget") for number in wave.attempts if number not in wave.stop_requests]

    async def enforce_budget(usage: Usage) -> None:
        _running_usage.setdefault(stream, {})[started.number] = usage
        if over_budget():
            await host.commits.insist(lambda transaction: transaction.record(stream, over_budget()))

    price = None
    with contextlib.suppress(Invalid):  # Broken settings are reported when the job is made.
        price = load_settings().for_agent(started.executor.name).price
    is_review = started.agent == REVIEWER
    own_tracker = workspaces.attempt_tracker(host.layout, wave, started.agent, started.number)
    attempt = Attempt(
        stream=stream,
        number=started.number,
        transcript=adapter_for(started.executor).transcript(env),
        price=price,
        make_order=functools.partial(_review_order if is_review else _agent_order, host, wave, started),
        tracker=merged_tracker(host.layout, wave) if is_review else own_tracker,
        queue=wave.terms.options.queue,
        must_stop=lambda: started.number in host.world.get(stream, Wave).stop_requests,
        on_usage=enforce_budget,
        resident=wave.is_resident(started.agent),
    )
    try:
        outcome = await supervise(host, attempt)
    finally:
        _running_usage.get(stream, {}).pop(started.number, None)
        if not _running_usage.get(stream):
            _running_usage.pop(stream, None)
    redactor = Redactor(env)
    ended = redactor.record(await in_thread(lambda: _ended(host.layout, wave, started, outcome, redactor)))
    await host.commits.insist(lambda transaction: transaction.record(stream, [ended]))


@functools.cache
def own_skills() -> dict[str, str]:
    texts = {name: (files("goald_adapters") / "skills" / name / "SKILL.md") for name in (CONDUCT_SKILL, RESIDENT_SKILL)}
    return {name: file.read_text("utf-8").split("---\n", 2)[2].strip() for name, file in texts.items()}


def _prepare(host: Host, wave: Wave, started: AttemptStarted, folder: Path) -> Start:
    """The wave's work, with whatever this agent has done that is not merged yet."""
    layout, earlier = host.layout, wave.seats[started.agent].unmerged
    commit, onto, placed = started.head, started.head, wave.carried | (earlier.carried if earlier else {})
    conflicts: list[str] = []
    if earlier:
        message = f"Bring {started.agent} up to date with {wave.id}\n"
        commit, conflicts = gitwork.merge(Path(wave.project), earlier.commit, onto, message, layout.env(wave.stream))
    with contextlib.closing(Runner(folder / f"setup-{os.getpid()}")) as runner:
        workspaces.furnish(host, wave, started.agent, commit, placed, folder, runner)
    tree = workspaces.attempt_tracker(layout, wave, started.agent, started.number).begin()
    start = Start(commit, None if conflicts else onto, tree, placed)
    replace_file(folder / START_FILE, msgspec.json.encode(start))
    return start


def _agent_order(host: Host, wave: Wave, started: AttemptStarted) -> AgentOrder:
    layout, agent, options = host.layout, wave.agent(started.agent), wave.terms.options
    folder, signals = layout.attempt(wave.stream, started.number), layout.signals(wave.stream, agent.id)
    start, workspace = _prepare(host, wave, started, folder), workspace_of(layout, wave, agent.id)
    signals.mkdir(mode=0o700, parents=True, exist_ok=True)
    variables = {"GOALD_AGENT": agent.id, "GOALD_ROUND": str(started.round), **signal_variables(signals)}
    env = env_in(layout, wave, workspace, folder, GOALD_HANDOFF=str(desk_of(folder) / "handoff.json"), **variables)
    tracker = workspaces.attempt_tracker(layout, wave, agent.id, started.number)
    minutes = agent.executor.minutes
    return AgentOrder(
        agent=started.executor,
        role="worker",
        prompt=agent_prompt(wave, started, own_skills()),
        project=Path(wave.project),
        workspace=workspace,
        folder=folder,
        env=env,
        options=replace(options, round_timeout_s=options.round_timeout_s or (minutes and minutes * 60)),
        writable=(signals,),
        readonly=readonly_paths(tracker, wave.contract, start.tree) if options.binds_paths else (),
        hidden=holdout_paths(wave.contract, workspace, env),
        cost_usd_max=wave.budget.cost_usd and wave.budget.cost_usd - (wave.usage.cost_usd or 0),
        resident=agent.resident,
        carried=(*start.placed, *workspaces.paths_of(wave, agent, started.stage)),
    )


def _subjects(wave: Wave) -> tuple[str, ...]:
    return () if wave.proof and wave.proof.able_to_fail else (OUTCOME,)


def _review_order(host: Host, wave: Wave, started: AttemptStarted) -> AgentOrder:
    layout, verdict = host.layout, wave.proof
    if wave.first is None or verdict is None:
        raise AssertionError("a review began before the checks had run")
    folder, workspace = layout.attempt(wave.stream, started.number), workspace_of(layout, wave)
    claim = "\n".join(f"{part.agent}: {part.account.message}" for part in wave.all_parts() if part.account)
    store, env = store_of(layout, wave.project), env_in(layout, wave, workspace, folder)
    return AgentOrder(
        agent=started.executor,
        role="reviewer",
        prompt=review_prompt(store, wave.contract, wave.first.tree, verdict, _subjects(wave), claim),
        project=Path(wave.project),
        workspace=workspace,
        folder=folder,
        env=env,
        options=wave.terms.options,
        hidden=holdout_paths(wave.contract, workspace, env),
    )


def read_account(folder: Path, agent: WaveAgent, message: str, redactor: Redactor, unfinished: str = "") -> Account:
    prompt = ""
    with contextlib.suppress(FileNotFoundError):
        prompt = (folder / "stdin").read_text(errors="replace")
    kept = clip_start(redactor.text(message.strip()), MESSAGE_CHARS_MAX)
    return Account(kept, read_markers(message, prompt, agent), redactor.text(unfinished))


def _ended(layout: Layout, wave: Wave, started: AttemptStarted, outcome: Outcome, redactor: Redactor) -> AttemptEnded:
    folder, result = layout.attempt(wave.stream, started.number), outcome.result
    notices = tidy_up(workspace_of(layout, wave, started.agent), folder, outcome)
    ended = AttemptEnded(
        started.number, started.agent, outcome.ending, outcome.exit_code, outcome.seconds, result.usage, result.failure
    )
    ended = replace(ended, worker=outcome.worker)
    is_clean = (outcome.ending, outcome.exit_code) == ("exited", 0) and result.failure is None
    if started.agent == REVIEWER:
        try:
            return replace(ended, notices=notices, review=_review(layout, wave, outcome) if is_clean else None)
        except (UnreadableReview, GoaldError, OSError) as error:
            return replace(ended, notices=(*notices, str(error)))
    handoff, complaints = read_handoff(desk_of(folder) / "handoff.json")
    unfinished = "" if is_clean else " ".join(notices) or "it did not end cleanly"
    if handoff and handoff.status != "complete" and is_clean:
        unfinished = f"its handoff says {handoff.status}: {one_line(handoff.blocker or handoff.summary, 600)}"
    account = read_account(folder, wave.agent(started.agent), result.final_message, redactor, unfinished)
    return replace(ended, account=account, notices=(*notices, *complaints))


def _review(layout: Layout, wave: Wave, outcome: Outcome) -> Review:
    tracker = merged_tracker(layout, wave)
    tree = tracker.snapshot()
    if wave.proof is None or tree != wave.proof.tree:
        raise UnreadableReview("The tree changed during the review.")
    message = outcome.result.final_message
    return read_review(tracker.store, wave.contract, tree, _subjects(wave), message, tracker.workspace)
