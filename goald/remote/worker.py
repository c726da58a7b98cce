"""`goalctl worker`: takes jobs from a queue. It keeps no record and decides nothing."""

import asyncio
import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.client import AsyncActivityCancelledError, Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from goald.daemon.effects.keeping import alongside
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import store_of
from goald.daemon.logs import log
from goald.errors import GoaldError, Refused
from goald.execution.jobs import Abandoned
from goald.files import remove_folder
from goald.home import find_home
from goald.remote.agent_task import run_agent
from goald.remote.check_task import run_checks
from goald.remote.messages import AgentTask, Fault, Message, Order, pack, unpack
from goald.remote.replicas import forget_old_replicas, held_replica
from goald.remote.server import find_server, is_temporal_variable
from goald.remote.tasks import Task, WorkerLayout
from goald.remote.workflow import ACTIVITY, JobWorkflow, lane_of
from goald.version import __version__

HEARTBEAT = timedelta(seconds=0.5)  # A stop reaches a job with the answer to one.
RESIDENTS_MAX = 64  # They mostly idle, and the agents and checks that they wait for need the other places.
THREADS_MAX = 512


async def serve(queue: str, name: str, places: int, on_ready: Callable[[str], None]) -> None:
    """Until SIGTERM or SIGINT, which end the running jobs and hand back their work so far."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(THREADS_MAX))
    server = find_server({})
    await server.reach_queue(queue)
    client = await server.connect(name)
    layout = _move_in(server.secret_files)
    # If the worker that has a workflow in its cache dies, another takes over after a second.
    workers = [
        Worker(
            client,
            task_queue=queue,
            workflows=[JobWorkflow],
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        )
    ]
    workers += (
        Worker(
            client,
            task_queue=lane_of(queue, lane),
            activities=[_Jobs(layout, client).work],
            max_concurrent_activities=limit,
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),  # So that idle workers take turns.
            max_heartbeat_throttle_interval=HEARTBEAT,
        )
        for lane, limit in (("agents", places), ("checks", places), ("residents", RESIDENTS_MAX))
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    running = [asyncio.create_task(worker.run()) for worker in workers]
    on_ready(server.address)
    await asyncio.wait([*running, asyncio.create_task(stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
    await asyncio.gather(*(worker.shutdown() for worker in workers))
    for failure in filter(None, await asyncio.gather(*running, return_exceptions=True)):
        raise GoaldError("worker-failed", f"The worker stopped: {failure}", "Check the namespace and the credentials.")


def _move_in(secret_files: tuple[Path, ...]) -> WorkerLayout:
    """Several workers, and a daemon, may share one state folder. Jobs get nothing with which to reach Temporal."""
    home = Path(find_home())
    env = {name: value for name, value in os.environ.items() if not is_temporal_variable(name)}
    layout = WorkerLayout(home / "worker", env | {"GOALD_HOME": str(home / "worker")}, (home, *secret_files))
    for folder in (home, layout.home, layout.jobs):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    layout.prepare()
    for folder in layout.jobs.iterdir():  # One for each worker, by its process id.
        if not Path("/proc", folder.name).exists():
            remove_folder(folder)
    return layout


class _Jobs:
    def __init__(self, layout: WorkerLayout, client: Client) -> None:
        self._layout, self._client = layout, client

    @activity.defn(name=ACTIVITY)
    async def work(self, version: str, packed: bytes) -> bytes:
        job = activity.info().workflow_id or ""
        log().info("job_taken", job=job)
        try:
            if version != __version__:
                message = f"It has goald {__version__}, but the daemon has {version}."
                raise Refused("other-version", message, "Install the same version on both.")
            order = unpack(packed)
            assert isinstance(order, Order)
            await self._require_wanted()
            return pack(await self._run(job, order))
        except Abandoned:
            raise ApplicationError("stopped", category=ApplicationErrorCategory.BENIGN) from None
        except Exception as error:
            if not isinstance(error, GoaldError):
                log().exception("job_failed", job=job)
            failure = error if isinstance(error, GoaldError) else GoaldError("internal", repr(error), "See its output.")
            return pack(Redactor(self._layout.job_env).record(Fault.of(failure)))
        finally:
            log().info("job_ended", job=job)

    async def _require_wanted(self) -> None:
        """A worker that was cut off may find a job in its hands that has long been given to another."""
        try:
            await self._client.get_async_activity_handle(task_token=activity.info().task_token).heartbeat()
        except RPCError, AsyncActivityCancelledError:
            raise Abandoned from None

    async def _run(self, job: str, order: Order) -> Message:
        layout, kind = self._layout, "attempt" if isinstance(order.task, AgentTask) else "check"
        folder = layout.jobs / str(os.getpid()) / f"{kind}-{order.number}-{os.urandom(4).hex()}"
        folder.mkdir(mode=0o700, parents=True)
        try:
            with held_replica(layout.replicas, store_of(layout, order.shipment.url), order) as replica:
                task = Task(layout, order, folder, replica, self._client.get_workflow_handle(job))
                async with alongside(_beat(task)):
                    return await _to_its_end(task)
        finally:
            asyncio.get_running_loop().run_in_executor(None, self._clear_up, folder)

    def _clear_up(self, folder: Path) -> None:
        remove_folder(folder)
        forget_old_replicas(self._layout.replicas)


async def _beat(task: Task) -> None:
    while True:
        activity.heartbeat(pack(task.pulse))
        await asyncio.sleep(HEARTBEAT.total_seconds())


async def _to_its_end(task: Task) -> Message:
    """A cancellation only stops the job's processes. What they have done is still reported."""
    wanted = task.order.task
    work = asyncio.ensure_future(run_agent(task, wanted) if isinstance(wanted, AgentTask) else run_checks(task, wanted))
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            task.halt(is_wanted=not (why and (why.not_found or why.timed_out)))
    await asyncio.to_thread(task.withdraw_if_unwanted)
    return work.result()
