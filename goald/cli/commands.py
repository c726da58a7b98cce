"""Every command of goalctl: its module and what it does, by group.

A module has `add_NAME_arguments(parser)` and `NAME(args) -> int`. Only the module of the command in use is loaded.
"""

GROUPS: dict[str, dict[str, tuple[str, str]]] = {
    "Get a goal proved": {
        "run": ("starting", "drive fresh agent rounds until the host has proved a goal"),
        "start": ("starting", "lock a goal for an agent that you drive yourself"),
        "verify": ("control", "run all of a goal's checks now"),
        "batch": ("batch", "run or schedule many goals, each on a branch of its own"),
        "wave": ("wave", "run a wave of agents, and coordinate it"),
        "demo": ("demo", "the whole loop in a scratch repository, with a scripted agent"),
    },
    "See how it is going": {
        "status": ("status", "show one goal, or list this project's"),
        "top": ("top", "a live dashboard of everything"),
        "report": ("report", "what needs you, what failed, and what was proved and how"),
        "wait": ("status", "block until a goal stops or ends"),
        "log": ("log", "show the events on record"),
        "diff": ("control", "show what has changed since a goal began"),
    },
    "Step in": {
        "decide": ("decide", "list and settle what needs you"),
        "steer": ("control", "send a message to the next round"),
        "pause": ("control", "stop the running round, and start no other"),
        "resume": ("control", "go on after a stop, optionally with more budget"),
        "cancel": ("control", "end a goal for good; its changes stay"),
        "attach": ("sessions", "bind a goal to another session of your own agent"),
        "amend": ("amend", "lock a changed contract"),
        "revert": ("amend", "undo the last amendment"),
    },
    "Write contracts": {
        "new": ("contract_commands", "write a contract from this repository's own checks"),
        "validate": ("contract_commands", "check a contract without running anything"),
        "import": ("contract_commands", "convert another tool's goal file"),
    },
    "For agents": {
        "agent": ("agent", "report progress, claim, block, flag, ask, wait or propose"),
        "signal": ("signals", "send, show or wait for a resident agent's signal"),
        "checkpoint": ("sessions", "print what an agent must not forget"),
        "hook": ("hook", "answer an agent CLI's hook"),
        "mcp": ("mcp", "serve the agent's verbs over MCP, on stdio"),
        "note": ("agent", "record something to remember"),
    },
    "Operate": {
        "install": ("install", "set up an agent CLI's hooks, MCP server and skills, or the systemd units"),
        "uninstall": ("install", "take that set-up out again"),
        "doctor": ("doctor", "check the log, the sandbox, the agent CLIs and their hooks"),
        "worker": ("worker", "run attempts and checks for a daemon on another machine"),
        "completion": ("completion", "print a completion script for your shell"),
        "daemon": ("daemon", "start, stop or inspect the daemon"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
