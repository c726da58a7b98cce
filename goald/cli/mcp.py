"""`mcp`: the agent's verbs as an MCP server on stdio."""

import argparse
import os

from goald.errors import GoaldError
from goald.home import find_home
from goald.sessions.registrations import register_server
lazy from goald_adapters.mcp.server import serve


def add_mcp_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "goalctl install HARNESS adds this server to an agent CLI's settings."


def mcp(args: argparse.Namespace) -> int:
    if "GOALD_SOCKET" not in os.environ:  # In one of goald's own rounds, the daemon knows the agent already.
        home = find_home()
        try:
            os.makedirs(home, mode=0o700, exist_ok=True)
            register_server(home, os.getcwd())
        except OSError as error:
            # Unregistered, it would speak with the owner's rights.
            raise GoaldError("bad-home", f"Cannot register with {home}: {error}", "Check GOALD_HOME.") from None
    serve()
    return 0
