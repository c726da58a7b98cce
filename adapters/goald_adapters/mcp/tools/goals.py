"""The tools for writing a goal and for working under one."""

import os
from typing import Any, get_args

import msgspec

from goald.domain.goals.agent import FlagKind
from goald.domain.goals.events import NoteStatus, NoteType
from goald_adapters.mcp.table import GOAL, Tool, ask, number, switch, text, texts
lazy from goald.cli.contract_commands import validate_file


def _validate(arguments: dict[str, Any]) -> object:
    return msgspec.to_builtins(validate_file(arguments["file"]))


def _draft(arguments: dict[str, Any]) -> object:
    additions = {name: arguments.pop(name) for name in ("id", "until", "protect") if name in arguments}
    begun = ask("start", drive=False, env=dict(os.environ), additions=additions, **arguments)
    return {**begun["status"], "notices": begun["notices"]}


TOOLS = (
    Tool("status", "A goal's status, with what is proved of each criterion.", "status", reads_only=True),
    Tool(
        "checkpoint",
        "What you must not forget: the goal, every constraint, what is open, and the notes. Read it when in doubt.",
        "checkpoint",
        optional={**GOAL, "context": switch("Give the longer context pack.")},
        reads_only=True,
        shown="text",
    ),
    Tool("contract", "The locked contract's text and lock, to start an amendment from.", "contract", reads_only=True),
    Tool(
        "validate",
        "Check a contract file and list its problems by line. It runs none of its commands.",
        _validate,
        {"file": text("The contract's path, or its id.")},
        optional={},
        reads_only=True,
    ),
    Tool(
        "draft",
        "Put a goal to the user for approval. Show them the decision's text and how to accept it, then end your turn.",
        _draft,
        {"goal": text("A contract's path or id; or the goal in words, with `until`.")},
        {
            "until": texts("Shell commands that must succeed."),
            "protect": texts("Globs of paths that must not change."),
            "id": text("The goal's id. By default from its contract or its words."),
        },
    ),
    Tool(
        "note",
        "Keep a fact across compactions and sessions. Note each rule that the user gives as a user_constraint.",
        "note",
        {"type": text("What kind of fact it is.", *get_args(NoteType)), "text": text("The fact, with its reason.")},
        {
            **GOAL,
            "status": text("How it stands.", *get_args(NoteStatus)),
            "supersedes": text("An earlier note that this one replaces, such as n12."),
            "resolves": text("An earlier note that no longer holds."),
            "files": texts("Paths that it concerns."),
            "commands": texts("Commands that it concerns."),
            "evidence": text("What you saw."),
        },
    ),
    Tool(
        "progress",
        "Say how far you are.",
        "agent.progress",
        {"text": text("What is done.")},
        {**GOAL, "next": text("What comes next."), "step_done": text("A step of the plan that is finished.")},
    ),
    Tool(
        "claim",
        "Say that the goal is met, so that goald runs its checks. A claim is not proof.",
        "agent.claim",
        {"text": text("A summary, with any failure first.")},
        {**GOAL, "evidence": text("Commands that you ran, and their results.")},
    ),
    Tool(
        "block",
        "Say what keeps you from going on. If the same blocker comes twice running, the user is asked.",
        "agent.block",
        {"text": text("What you need, and what you tried.")},
        {**GOAL, "blocker_key": text("A short name that stays the same for this blocker.")},
    ),
    Tool(
        "flag",
        "Stop the goal for the user, because it cannot be met honestly or safely. This is a good outcome.",
        "agent.flag",
        {"kind": text("What is wrong.", *get_args(FlagKind)), "text": text("The evidence.")},
        {**GOAL, "criterion": text("The criterion that it concerns.")},
    ),
    Tool(
        "wait",
        "Declare a wait for something outside, then end your turn. It does not count as a stall.",
        "agent.wait",
        {"seconds": number("How long.")},
        {**GOAL, "text": text("What you wait for.")},
    ),
    Tool("ask", "Put a question to the goal's owner.", "agent.ask", {"text": text("The question.")}),
    Tool(
        "propose-amendment",
        "Propose a changed contract. Never edit the locked file itself.",
        "agent.propose",
        {"text": text("The whole new contract."), "why": text("The reason, for the owner.")},
        {**GOAL, "expected_lock": text("Refuse unless this is still the lock.")},
    ),
)
