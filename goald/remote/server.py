"""Finds the Temporal server, and connects to it as Temporal's own settings say."""

import ipaddress
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile
from temporalio.service import RPCError

from goald.errors import GoaldError, Invalid
from goald.home import xdg_folder
from goald.settings import load_settings
from goald.text import one_line

CALL_TIMEOUT = timedelta(seconds=10)
_POLL_AGE_S_MAX = 75  # A worker renews its poll every minute, and the server lists one for five minutes.
_clients: dict[str, Client] = {}


class NoServer(GoaldError):
    """It may pass."""


@dataclass(frozen=True)
class Server:
    address: str
    profile: ClientConfigProfile

    async def connect(self, identity: str | None = None) -> Client:
        key = repr((self, identity))
        if key not in _clients:
            try:
                config = self.profile.to_client_connect_config()
            except OSError as error:
                raise Invalid(
                    "bad-temporal", f"Cannot read Temporal's TLS files: {error}", "Correct the path."
                ) from None
            config["target_host"] = self.address
            try:
                _clients[key] = await Client.connect(**config, identity=identity, connect_timeout=CALL_TIMEOUT)
            except (RuntimeError, ValueError) as error:
                message = f"Cannot reach Temporal at {self.address}: {one_line(str(error), 300)}"
                raise NoServer("no-server", message, "Start it, or correct its address and TLS settings.") from None
        return _clients[key]

    async def reach_queue(self, queue: str) -> bool:
        """Whether a worker serves it. Raises Invalid if the server cannot be used."""
        try:
            return await is_served(await self.connect(), queue)
        except NoServer as error:
            raise Invalid(error.code, error.message, error.hint) from None
        except RPCError as error:
            message = f"Temporal at {self.address} cannot be used: {one_line(error.message, 300)}"
            raise Invalid("no-server", message, "Check that it runs, and the namespace and credentials.") from None

    @property
    def secret_files(self) -> tuple[Path, ...]:
        default = Path(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "temporalio")
        key = self.profile.tls.client_private_key if self.profile.tls else None
        files = (default, os.environ.get("TEMPORAL_CONFIG_FILE"), key if isinstance(key, Path) else None)
        return tuple(Path(file).absolute() for file in files if file)


def find_server(env: Mapping[str, str]) -> Server:
    """What `env` says wins over this process's own environment."""
    env = {name: value for name, value in {**os.environ, **env}.items() if is_temporal_variable(name)}
    try:
        profile = ClientConfigProfile.load(override_env_vars=env)
    except Exception as error:  # The SDK's own error is of a class that it does not export.
        raise Invalid("bad-temporal", f"Temporal's settings: {one_line(str(error))}", "Correct them.") from None
    address = (env.get("GOALD_TEMPORAL") or load_settings().remote.temporal or profile.address or "").strip()
    if not address:
        hint = "Set GOALD_TEMPORAL=HOST:PORT, or temporal under [remote] in config.toml."
        raise Invalid("no-server", "goald does not know where Temporal is.", hint)
    if not _is_loopback(_host_of(address)) and profile.tls is None and profile.api_key is None:
        message = f"Temporal at {address} is not on loopback, so it needs TLS."
        hint = "Set TEMPORAL_TLS=true, a client certificate or an API key. TEMPORAL_TLS=false does without TLS."
        raise Invalid("no-tls", message, hint)
    return Server(address, profile)


def is_temporal_variable(name: str) -> bool:
    return name.startswith("TEMPORAL_") or name == "GOALD_TEMPORAL"


def _host_of(address: str) -> str:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in address:
            return parts.hostname
    except ValueError:
        pass
    raise Invalid("bad-temporal", "Temporal's address is not HOST:PORT.", "Give it like localhost:7233.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def is_served(client: Client, queue: str) -> bool:
    """By the queue of workflows, which even a worker with no free place keeps polling."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    described = await client.workflow_service.describe_task_queue(request, timeout=CALL_TIMEOUT)
    return any(time.time() - poller.last_access_time.seconds < _POLL_AGE_S_MAX for poller in described.pollers)


def unserved(queue: str) -> str:
    return f"no worker serves the queue {queue}. Start one with: goalctl worker --queue {queue}"
