"""What the launches of the built-in agent CLIs have in common."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace

from goald.errors import Refused
from goald.execution.sandbox import INSTALL_HINT
from goald_adapters.agents.places import Places, ensure_folder, workspace_settings
from goald_adapters.seam import Adapter, Launch, Request


class AgentCli(Adapter):
    confines_itself = False  # Whether its shell has a sandbox that needs no bubblewrap on the PATH.
    session_variables: tuple[str, ...]  # What a session of this CLI sets for its children.
    settings_folder: str | None = None  # In a workspace, where an empty one changes nothing.

    @abstractmethod
    def invoke(self, request: Request) -> Launch: ...

    @abstractmethod
    def places(self, request: Request) -> Places:
        """Creates what a mount needs."""

    def launch(self, request: Request) -> Launch:
        if request.role == "worker" and request.sandbox == "own" and not self.confines_itself:
            message = f"{self.name} cannot run commands unattended without a sandbox, and bubblewrap is not available."
            raise Refused("no-sandbox", message, INSTALL_HINT)
        if request.role == "worker" and request.sandbox == "goald" and self.settings_folder:
            ensure_folder(request.workspace / self.settings_folder)
        # The CLIs take only folders that exist.
        readable = tuple(path if path.is_dir() else path.parent for path in request.readable if path.exists())
        launch = self.invoke(replace(request, readable=readable))
        if request.role == "reviewer":
            launch = replace(launch, readonly=(*launch.readonly, request.workspace))
        return confine(replace(launch, argv=(*launch.argv, *request.extra_args)), request, [self])


def confine(launch: Launch, request: Request, clis: Iterable[AgentCli]) -> Launch:
    """Give these CLIs their state, and part them from any session that the goal was started in."""
    places = Places(launch.writable, launch.readonly) + workspace_settings(request.workspace)
    unset: list[str] = []
    for cli in clis:
        unset += [f"-u{name}" for name in cli.session_variables if name in request.env]
        if request.sandbox == "goald":
            places += cli.places(request)
    argv = ("/usr/bin/env", *unset, *launch.argv) if unset else launch.argv
    return Launch(argv=argv, env=launch.env, writable=places.writable, readonly=places.readonly, hidden=places.hidden)


def goald_variables(request: Request) -> dict[str, str]:
    return {name: value for name, value in request.env.items() if name.startswith("GOALD_")}


def option(flag: str, value: object) -> tuple[str, ...]:
    """Joined, so that a value is never read as a flag, and a flag that takes a list swallows nothing after it."""
    return () if value is None else (f"{flag}={value}",)
