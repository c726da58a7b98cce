"""A verification on a worker, with the same layers of proof as beside the daemon."""

import os
import time
import zlib
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from goald.daemon.effects.checking import CheckOrder, examine, site_for
from goald.daemon.identity import Caller
from goald.daemon.reconciler import in_thread
from goald.domain.evidence import CheckResult, Finding, Verdict
from goald.proof import outside
from goald.proof.patterns import matcher
from goald.proof.trial import Trial
from goald.remote.messages import CheckReport, CheckTask
from goald.remote.tasks import Task

OUTPUT_BYTES_SENT = 600_000  # Compressed, for all runs together.


async def run_checks(task: Task, checks: CheckTask) -> CheckReport:
    async with task.relaying(Caller("check", task.order.stream, task.order.number)):
        return await in_thread(lambda: _check(task, checks))


def _check(task: Task, checks: CheckTask) -> CheckReport:
    replica, shipment = task.replica, task.order.shipment
    order = CheckOrder(
        stream=task.order.stream,
        number=task.order.number,
        contract=checks.contract,
        scope=checks.scope,
        project=task.store.git_dir,
        tracker=replica.tracker,
        options=task.options,
        variables=task.variables,
        start_tree=shipment.start,
        first_results=checks.first_results,
        contract_file=shipment.contract_file,
    )

    def record_start() -> None:
        with site_for(task.bench, order) as site:
            guarded = matcher(Trial(site, checks.contract, shipment.start).guarded_globs)
        outside.record_start(replica.tracker, guarded, time.time_ns())

    pinned: list[Mapping[str, Iterable[str]]] = []
    for blob in checks.blobs:
        task.bench.blobs.put(blob)
    task.fetch()
    if checks.scope == "first":
        replica.create(task.set_up)
        replica.place_carried()
        notices = []
    else:
        notices = replica.fill(task.set_up, record_start)
    task.redirect_env()
    with site_for(task.bench, order) as site:
        site.on_green = pinned.append
        verdict = examine(site, order)
    if checks.scope == "first":
        replica.mark_ready()
    task.send_back(replace(shipment.work, tree=verdict.tree))
    findings = (*verdict.findings, *(Finding("set-up", "note", task.redactor.text(notice)) for notice in notices))
    attachments = _Attachments(task)
    return CheckReport(
        returned=task.sent,
        verdict=attachments.verdict(replace(verdict, findings=findings)),
        blobs=tuple(attachments.blobs.values()),
        first_products=replica.tracker.give_first_products(),
        pinned={name: tuple(map(os.fsencode, paths)) for name, paths in pinned[0].items()} if pinned else None,
    )


class _Attachments:
    """Collects the blobs that a verdict names. Output goes without this machine's secrets, and while there is room."""

    def __init__(self, task: Task) -> None:
        self._blobs, self._redactor = task.bench.blobs, task.redactor
        self._bytes_left = OUTPUT_BYTES_SENT
        self.blobs: dict[str, bytes] = {}

    def verdict(self, verdict: Verdict) -> Verdict:
        return replace(
            verdict,
            findings=tuple(replace(finding, private=self._output(finding.private)) for finding in verdict.findings),
            results=tuple(map(self._result, verdict.results)),
            first_results=tuple(map(self._result, verdict.first_results)),
        )

    def _result(self, result: CheckResult) -> CheckResult:
        if result.outcomes:
            self.blobs[result.outcomes] = self._blobs.get(result.outcomes)
        return replace(result, runs=tuple(replace(run, output=self._output(run.output)) for run in result.runs))

    def _output(self, name: str | None) -> str | None:
        if name is None:
            return None
        content = self._redactor.text(self._blobs.get(name).decode(errors="replace")).encode()
        name = self._blobs.put(content)
        if name not in self.blobs:
            if (size := len(zlib.compress(content))) > self._bytes_left:
                return None
            self._bytes_left -= size
            self.blobs[name] = content
        return name
