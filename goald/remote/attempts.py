"""An attempt on a remote worker, as the daemon sees it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from goald.daemon.effects import cli_settings
from goald.daemon.effects.agent_jobs import AgentOrder
from goald.daemon.effects.keeping import Outcome, Oversight, setup_fault
from goald.daemon.effects.surroundings import desk_of
from goald.daemon.host import Host
from goald.daemon.identity import Caller
from goald.daemon.reconciler import in_thread
from goald.domain.attempts import Failure
from goald.errors import GoaldError
from goald.files import replace_file
from goald.proof.tracker import Tracker
from goald.remote.dispatch import Ended, RemoteJob, order_once, set_by_goald
from goald.remote.messages import AgentReport, AgentTask, Fault, Order, on_worker
from goald.remote.mirror import Mirror
from goald.remote.server import find_server
from goald.remote.switchboard import read_signal_files
from goald.remote.transit import TRANSIT_FAILED
from goald.text import encodable
from goald_adapters.seam import Result

_ABOUT_THE_COPY = """
You work in a copy of the workspace. Your files and the commits at HEAD go back, and the checks run in another copy. \
It lacks your caches and may lack the packages that you install, so declare dependencies in the project's own files.
"""


async def run_attempt(
    host: Host, caller: Caller, make_order: Callable[[], AgentOrder], tracker: Tracker, oversight: Oversight
) -> Outcome:
    layout, stream = host.layout, caller.stream
    folder = layout.attempt(stream, caller.number)
    desk_of(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        env = layout.env(stream)
        server = find_server(env)
        mirror = await in_thread(lambda: Mirror(layout, stream, tracker, Path(host.world[stream].project), env))
        order = await order_once(folder, lambda: _order(host, caller, make_order(), mirror, env), mirror)
        job = RemoteJob(host, caller, folder, order, mirror, server, oversight)
        ended = await job.run()
        if not isinstance(ended.report, AgentReport):
            job.tidy_up()
            return _without_report(ended, oversight)
    except GoaldError as error:
        return _fault(error)
    for name, path in (("stdout", folder), ("stderr", folder), ("handoff.json", desk_of(folder))):
        if name in ended.report.files:
            replace_file(path / name, ended.report.files[name])
    outcome = replace(ended.report.outcome, worker=ended.worker)
    if (failure := outcome.result.failure) and failure.kind in ("setup", "login"):  # It is to be mended there.
        outcome = _failed(outcome, msgspec.structs.replace(failure, message=on_worker(ended.worker, failure.message)))
    if outcome.ending == "stopped" and not failure and not oversight.must_stop():
        outcome = replace(outcome, notices=(*outcome.notices, f"The worker {ended.worker} was shut down."))
    try:
        await job.receipts.take(ended.report.returned)
    except GoaldError as error:
        outcome = _failed(outcome, _fault(error).result.failure)
    job.tidy_up()
    return replace(outcome, notices=(*outcome.notices, *job.receipts.notices))


def _fault(error: GoaldError) -> Outcome:
    outcome = setup_fault(error)
    if error.code != TRANSIT_FAILED:
        return outcome
    return _failed(outcome, Failure("outage", f"{error.message} {error.hint}"))


def _failed(outcome: Outcome, failure: Failure | None) -> Outcome:
    return replace(outcome, result=replace(outcome.result, failure=failure))


def _without_report(ended: Ended, oversight: Oversight) -> Outcome:
    if isinstance(ended.report, Fault):
        return replace(_fault(ended.report.error(ended.worker)), worker=ended.worker)
    result = Result(final_message="", usage=ended.usage)
    if oversight.must_stop():
        return Outcome("stopped", result=result, worker=ended.worker)
    notice = f"Contact with the worker {ended.worker} was lost." if ended.worker else "Temporal no longer has it."
    return Outcome("lost", result=result, worker=ended.worker, notices=(notice,))


def _order(host: Host, caller: Caller, order: AgentOrder, mirror: Mirror, submitters: Mapping[str, str]) -> Order:
    signals = Path(order.env["GOALD_SIGNAL"]).parent if "GOALD_SIGNAL" in order.env else None
    task = AgentTask(
        agent=order.agent,
        role=order.role,
        prompt=encodable(order.prompt + (_ABOUT_THE_COPY if order.role == "worker" else "")),
        desk=str(desk_of(order.folder)),
        signals=str(signals) if signals else None,
        signal_files=read_signal_files(signals) if signals else {},
        writable=tuple(map(os.fsencode, order.writable)),
        readonly=tuple(map(os.fsencode, order.readonly)),
        readable=tuple(map(os.fsencode, order.readable)),
        cost_usd_max=order.cost_usd_max,
        resident=order.resident,
    )
    (order.folder / "stdin").write_text(task.prompt, "utf-8")
    if order.role == "worker":
        cli_settings.before_attempt(order.workspace, order.options, order.folder)
    return Order(
        stream=caller.stream,
        number=caller.number,
        project=str(order.project),
        workspace=str(order.workspace),
        hidden=tuple(map(os.fsencode, (*host.layout.hidden, *order.hidden))),
        options=order.options,
        variables=set_by_goald(order.env, submitters),
        shipment=mirror.send(order.folder.name, order.role, order.carried),
        task=task,
    )
