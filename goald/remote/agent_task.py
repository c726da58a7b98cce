"""An attempt on a worker, under the same keeper, sandbox and adapter as beside the daemon."""

import asyncio
import time
from dataclasses import replace

import msgspec

from goald.daemon.effects.agent_jobs import AgentOrder, adapter_for, agent_job, tidy_up
from goald.daemon.effects.handoffs import read_handoff
from goald.daemon.effects.keeping import Outcome, Oversight, alongside, keep
from goald.daemon.effects.surroundings import desk_of, job_env
from goald.daemon.identity import Caller
from goald.daemon.reconciler import in_thread
from goald.daemon.run_options import installed_agent
from goald.domain.attempts import Failure, Usage
from goald.errors import GoaldError
from goald.execution.jobs import Job
from goald.files import read_tail
from goald.remote import ignored_files
from goald.remote.messages import AgentReport, AgentTask, Delivery, Pulse, Work
from goald.remote.tasks import Task
from goald.settings import load_settings
from goald.text import clip_start, one_line

OUTPUT_BYTES_SENT = 256 << 10
MESSAGE_CHARS_MAX = 200_000
_FILE_TIMES_LAG_S = 0.01  # They come from a clock that moves with the kernel's tick.


async def run_agent(task: Task, agent: AgentTask) -> AgentReport:
    delivering = asyncio.Lock()

    async def deliver(method: str) -> None:
        """The daemon may look at the work to answer a call, and a claim counts together with the output so far."""
        async with delivering:
            before, is_claim = task.sent, method == "agent.claim"
            await in_thread(lambda: _send_work(task, began_ns))
            if task.sent != before or is_claim:
                await task.relay.send(Delivery(task.sent, _output(task, "stdout") if is_claim else None))

    async def tell(text: str, usage: Usage) -> None:
        task.pulse = Pulse(one_line(task.redactor.text(text), 300), usage)

    async with task.relaying(Caller("attempt", task.order.stream, task.order.number)):
        task.relay.write_signal_files(agent.signal_files)
        await in_thread(task.fetch)
        notices = await in_thread(lambda: task.replica.fill(task.set_up, at_start=lambda: None))
        task.replica.hand_to_agent()
        task.pulse, began_ns = Pulse(), time.time_ns()
        await asyncio.sleep(_FILE_TIMES_LAG_S)
        # Shielded, or a caller that hangs up could leave a tree pushed of which the daemon never hears.
        task.relay.before_each_call = lambda method: asyncio.shield(deliver(method))
        transcript = adapter_for(agent.agent).transcript(task.layout.job_env)
        oversight = Oversight(task.stop.is_set, task.stop.wait, tell)
        async with alongside(task.relay.watch_acks()):
            outcome = await keep(task.folder, transcript, lambda: _job(task, agent), oversight)
        await task.relay.pass_on_ack()
    async with delivering:
        return await in_thread(lambda: _report(task, replace(outcome, notices=tuple(notices)), began_ns))


def _job(task: Task, agent: AgentTask) -> Job:
    task.redirect_env()
    if agent.agent.command is None:
        installed_agent(agent.agent.name, load_settings(), task.layout.job_env)
    command = agent.agent.command and task.places.text(agent.agent.command)
    order = AgentOrder(
        agent=msgspec.structs.replace(agent.agent, command=command),
        role=agent.role,
        prompt=task.places.text(agent.prompt),
        project=task.store.git_dir,
        workspace=task.replica.workspace,
        folder=task.folder,
        env=job_env(task.layout, task.order.stream, task.folder, **task.variables),
        options=task.options,
        writable=(task.signals, *map(task.places.path, agent.writable)),
        readonly=tuple(map(task.places.path, agent.readonly)),
        readable=tuple(map(task.places.path, agent.readable)),
        cost_usd_max=agent.cost_usd_max,
        resident=agent.resident,
    )
    # No one could adopt it after this worker, and the daemon will have started it again elsewhere.
    return replace(agent_job(task.layout, order), tethered=True)


def _send_work(task: Task, began_ns: int) -> list[str]:
    """Returns what the owner should know."""
    tracker, named = task.replica.tracker, task.order.shipment.carried_paths
    tree, with_packages = tracker.snapshot(), task.options.setup is None
    ignored, notices = ignored_files.collect(
        tracker, task.sent.work.ignored, began_ns, named, with_packages=with_packages
    )
    task.send_back(Work(tree, tracker.carried(named), ignored, task.replica.fetch_head(task.sent.work.head)))
    return notices


def _output(task: Task, name: str) -> bytes:
    try:
        return task.redactor.text(read_tail(task.folder / name, OUTPUT_BYTES_SENT)).encode()
    except FileNotFoundError:
        return b""


def _report(task: Task, outcome: Outcome, began_ns: int) -> AgentReport:
    """Without the values of this machine's environment, which the daemon could not know to keep out of its log."""
    redactor, result = task.redactor, outcome.result
    handoff, complaints = read_handoff(desk_of(task.folder) / "handoff.json")
    files = {"handoff.json": msgspec.json.encode(redactor.record(handoff))} if handoff else {}
    files |= {name: _output(task, name) for name in ("stdout", "stderr")}
    failure = result.failure
    undone = tidy_up(task.replica.workspace, task.folder, Outcome("exited"))  # The daemon describes the real ending.
    notices = [*outcome.notices, *complaints, *undone]
    try:
        notices += _send_work(task, began_ns)
        if task.is_wanted:
            task.replica.take_back(task.sent.work.ignored)
    except GoaldError as error:
        failure = Failure("outage", f"{error.message} {error.hint}")
    result = replace(
        result,
        final_message=clip_start(redactor.text(result.final_message), MESSAGE_CHARS_MAX),
        failure=redactor.record(failure),
        denials=tuple(map(redactor.text, result.denials)),
    )
    stderr, told = redactor.text(outcome.stderr), tuple(map(redactor.text, notices))
    return AgentReport(task.sent, replace(outcome, result=result, stderr=stderr, notices=told), files)
