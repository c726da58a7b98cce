"""What every job on a worker has: its copy of the workspace, its surroundings and its line to the daemon."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from msgspec.structs import replace

from goald.daemon.effects.checking import Bench
from goald.daemon.effects.isolation import run_setup
from goald.daemon.effects.keeping import alongside
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import desk_of
from goald.daemon.host import listen, serving
from goald.daemon.identity import Caller
from goald.daemon.layout import Layout
from goald.domain.goals.terms import RunOptions
from goald.errors import Refused
from goald.execution.jobs import Runner
from goald.execution.redirection import redirected_env
from goald.execution.sandbox import INSTALL_HINT, find_bwrap
from goald.home import SOCKET_NAME
from goald.journal.blobs import Blobs
from goald.remote import parcels
from goald.remote.history import Handle
from goald.remote.messages import AgentTask, Order, Pulse, Returned, Work
from goald.remote.relay import Places, Relay
from goald.remote.replicas import Replica
from goald.remote.transit import GitRemote
from goald.settings import load_settings


class WorkerLayout(Layout):
    """A worker's folder. Every job gets the worker's own environment."""

    def __init__(self, home: Path, env: Mapping[str, str], hidden: tuple[Path, ...]) -> None:
        super().__init__(home)
        self.hidden += hidden
        self.replicas = home / "replicas"
        self.job_env = dict(env)

    def env(self, stream: str) -> dict[str, str]:
        return dict(self.job_env)


class Task:
    def __init__(self, layout: WorkerLayout, order: Order, folder: Path, replica: Replica, handle: Handle) -> None:
        self.order, self.folder, self.replica = order, folder, replica
        self.layout = WorkerLayout(
            layout.home, layout.job_env, (*layout.hidden, *(Path(os.fsdecode(path)) for path in order.hidden))
        )
        self.store = replica.tracker.store
        self.pulse = Pulse()
        self.stop = asyncio.Event()
        self.is_wanted = True  # False once the daemon has given it up, so that nothing more is sent.
        self.redactor = Redactor(layout.job_env)
        self.bench = Bench(self.layout, Blobs(folder / "blobs"), folder, Runner(folder / "runs"), self._report)
        self.signals = folder / "signals"
        moves = {order.workspace: replica.workspace}
        if isinstance(order.task, AgentTask):
            moves |= {order.task.desk: desk_of(folder)} | (
                {order.task.signals: self.signals} if order.task.signals else {}
            )
        self.places = Places({old: str(new) for old, new in moves.items()})
        self.relay = Relay(handle, self.places, self.redactor, self.signals)
        self.variables = {name: self.places.text(value) for name, value in order.variables.items()}
        self._remote = GitRemote(order.shipment.url, self.store.git().git_dir, os.environ, {"GIT_DIR": "."})
        self.sent = Returned(order.shipment.work)
        self.options = _options_here(order.options, layout.job_env)

    def _report(self, text: str) -> None:
        self.pulse = replace(self.pulse, activity=self.redactor.text(text))

    def halt(self, *, is_wanted: bool) -> None:
        self.is_wanted = is_wanted
        self.stop.set()
        self.bench.runner.abandon()
        if not is_wanted:
            self._remote.impatient.set()

    @contextlib.asynccontextmanager
    async def relaying(self, caller: Caller) -> AsyncIterator[None]:
        desk_of(self.folder).mkdir(mode=0o700)
        listener = listen(desk_of(self.folder) / SOCKET_NAME)
        async with alongside(self.relay.listen()), serving(self.layout, self.relay.dispatch, listener, caller):
            yield

    def fetch(self) -> None:
        self._report("fetching the workspace")
        shipment = self.order.shipment
        self._remote.fetch(shipment.ref)
        self.store.keep(self.order.stream, shipment.parcel)  # So that the next fetch can say what is here.
        parcels.unseal(self.store.git(), shipment.key, shipment.parcel, shipment.base, self.store.git_dir / "opened")

    @property
    def set_up(self) -> Callable[[], None] | None:
        def run() -> None:
            self._report(f"set-up: {self.options.setup}")
            places = (self.store.git_dir, self.replica.workspace, self.folder)
            run_setup(self.layout, self.order.stream, self.options, *places, self.bench.runner)

        return run if self.options.setup else None

    def redirect_env(self) -> None:
        """This machine may have the project too, and an environment that points into it."""
        if (project := Path(self.order.project)).is_dir():
            self.layout.job_env = redirected_env(self.layout.job_env, project, self.replica.workspace)

    def send_back(self, work: Work) -> None:
        shipment, earlier = self.order.shipment, self.sent
        if work != earlier.work and self.is_wanted:
            parcel = parcels.seal(self.store.git(), shipment.key, work.objects, earlier.work.objects, earlier.parcel)
            self._remote.push(parcel, shipment.return_ref)
            self.sent = Returned(work, parcel)

    def withdraw_if_unwanted(self) -> None:
        if self.sent.parcel and not self.is_wanted:
            self._remote.remove(self.order.shipment.return_ref)


def _options_here(options: RunOptions, env: Mapping[str, str]) -> RunOptions:
    """As confined as the submitter expects, or more."""
    sandbox = "off" if options.sandbox == "off" else "goald" if find_bwrap(env) else "own"
    if sandbox == "own" and options.sandbox == "goald":
        raise Refused("no-sandbox", "bubblewrap does not work.", INSTALL_HINT)
    writable = (*options.writable, *(os.path.abspath(os.path.expanduser(path)) for path in load_settings().writable))
    return replace(options, sandbox=sandbox, writable=writable, queue=None)
