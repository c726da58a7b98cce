"""The one workflow. It runs a job once, and its history carries the messages between the daemon and the worker."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ACTIVITY = "goald.work"
TO_DAEMON, TO_WORKER = "to-daemon", "to-worker"
_LONGER_THAN_ANY_JOB = timedelta(days=365)  # A job's own limits are its keeper's to enforce.


def lane_of(queue: str, lane: str) -> str:
    """Each kind of job waits in a task queue of its own, so that none can starve another that it waits for."""
    return f"{queue}/{lane}"


@workflow.defn(name="goald.job", sandboxed=False)
class JobWorkflow:
    @workflow.run
    async def run(self, version: str, lane: str, worker_timeout_s: float, order: bytes) -> None:
        """The job's report stays in the event that completes the activity."""
        await workflow.execute_activity(
            ACTIVITY,
            args=(version, order),
            task_queue=lane_of(workflow.info().task_queue, lane),
            start_to_close_timeout=_LONGER_THAN_ANY_JOB,
            heartbeat_timeout=timedelta(seconds=worker_timeout_s),
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )

    @workflow.signal(name=TO_DAEMON)
    def to_daemon(self, _: bytes) -> None:
        """Read from the history by the daemon."""

    @workflow.signal(name=TO_WORKER)
    def to_worker(self, _: bytes) -> None:
        """Read from the history by the worker."""
