"""What the owner can do from the dashboard. An action is only requested until the daemon has answered."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from goald.cli import parsing
from goald.cli.status_text import status_text
from goald.client import Unreachable
from goald.errors import GoaldError, Invalid
from goald.projections.report.blocks import Block, Data, Fields, Paragraph, Patch, Quoted
from goald.tui.board import Board, Receipt, project_name
from goald.tui.connection import Connection
from goald.tui.dialogs import Dialog

DETAILS_WAIT_S = 3
_NEEDS_WORDS = {"answer": "Your answer, for the agent:", "reject": "Your comment, if you have one:"}


def possible(row: Data | None) -> list[str]:
    """What makes sense for this row. The daemon has the last word."""
    if row is None or row["status"] in ("done", "failed", "cancelled", "superseded"):
        return []
    choices = row["decisions"][0]["choices"] if row["decisions"] else {}
    verbs = [*(["decide"] if choices else []), *(choice for choice in ("accept", "reject") if choice in choices)]
    verbs += {"paused": ["resume"], "needs-decision": ["resume"], "draft": []}.get(row["status"], ["pause"])
    return [*verbs, *(["steer", "rerun"] if row["kind"] != "batch" else []), "cancel"]


class Request(NamedTuple):
    verb: str
    method: str
    params: Data = {}


class Actions:
    def __init__(
        self,
        connection: Connection,
        board: Board,
        ask: Callable[[Dialog], Awaitable[str | None]],
        tell: Callable[[Receipt], None],
    ) -> None:
        self._connection, self._board, self._ask, self._tell = connection, board, ask, tell

    async def prepare(self, verb: str, row: Data, decision: Data | None) -> Request | None:
        """Asks what must be asked. The target is fixed by now, so nothing behind a dialog can change it."""
        try:
            if verb in ("decide", "accept", "reject"):
                return await self._decide(row, decision, None if verb == "decide" else verb)
            asking = {"cancel": self._cancel, "steer": self._steer, "rerun": self._rerun, "resume": self._resume}
            return await asking[verb](row) if verb in asking else Request(verb, verb)
        except Invalid as error:
            self._note(Receipt(row["stream"], row["id"], verb, "refused", error.message))
            return None

    def _note(self, receipt: Receipt) -> None:
        self._board.ask(receipt)
        self._tell(receipt)

    async def send(self, row: Data, request: Request) -> None:
        self._note(receipt := Receipt(row["stream"], row["id"], request.verb))
        target = {} if request.method == "decide" else {"goal": row["stream"]}
        try:
            view = await self._connection.call(request.method, **target, **request.params)
        except Unreachable:
            receipt.state, receipt.text = "unconfirmed", "The daemon did not answer. Look before you repeat it."
        except GoaldError as error:
            receipt.state, receipt.text = "refused", f"{error.message} {error.hint}"
        else:
            receipt.state, receipt.text = "confirmed", f"It is {status_text(view)}." if "at_rest" in view else ""
        self._note(receipt)

    async def _cancel(self, row: Data) -> Request | None:
        whole = "" if row["kind"] == "goal" else f", with all that this {row['kind']} has not finished"
        body: list[Block] = [_about(row), Paragraph(f"It ends for good{whole}. Its changes stay.")]
        answer = await self._ask(Dialog(f"Cancel {row['id']}?", body, {"y": "cancel it", "n": "keep it"}))
        return Request("cancel", "cancel") if answer == "y" else None

    async def _steer(self, row: Data) -> Request | None:
        body: list[Block] = [_about(row), Paragraph("Your message, for its next round:")]
        text = await self._ask(Dialog(f"Steer {row['id']}", body, {"enter": "send"}, typed=""))
        if text and row["kind"] == "wave":
            return Request("steer", "wave.post", {"kind": "orchestrator-guidance", "summary": text})
        return Request("steer", "steer", {"text": text}) if text else None

    async def _rerun(self, row: Data) -> Request | None:
        if row["kind"] != "wave":
            return Request("rerun", "verify", {"env": dict(os.environ)})
        body: list[Block] = [_about(row), Paragraph("Which agents, by id? Every later stage runs again after them.")]
        typed = await self._ask(Dialog(f"Rerun in {row['id']}", body, {"enter": "rerun"}, typed=""))
        return Request("rerun", "wave.rerun", {"agents": typed.replace(",", " ").split()}) if typed else None

    async def _resume(self, row: Data) -> Request | None:
        typed: str | None = ""
        if row["reason"] == "budget":
            example = next((command.partition(" --")[2] for command in row["next"] if " --" in command), "rounds 10")
            body: list[Block] = [Quoted(row["detail"]), Paragraph("Add --rounds, --wall, --tokens or --cost:")]
            start = f"--{example.removesuffix('AMOUNT')}"
            typed = await self._ask(Dialog(f"Resume {row['id']}", body, {"enter": "resume"}, typed=start))
        if typed is None:
            return None
        parser = parsing.Parser(prog="goalctl resume", add_help=False)
        parsing.add_budget_arguments(parser, "")
        return Request("resume", "resume", {"env": dict(os.environ), **parsing.budget_of(parser.parse(typed.split()))})

    async def _decide(self, row: Data, decision: Data | None, choice: str | None) -> Request | None:
        if decision is None:
            raise Invalid("no-decision", "It has no open decision.")
        if decision["kind"] == "budget" and choice != "reject":
            return await self._resume(row)
        title, choices = f"{row['id']}: {decision['kind']} ({decision['id']})", decision["choices"]
        body: list[Block] = [Quoted(decision["text"]), *await self._diff_of(decision)]
        if choice not in choices:
            keys = {str(number): name for number, name in enumerate(choices, 1)}
            meanings = Fields([(f"{key} {name}", choices[name]) for key, name in keys.items()])
            choice = keys.get(await self._ask(Dialog(title, [meanings, *body], keys)) or "")
        if choice is None:
            return None
        body.insert(0, Fields([(choice, choices[choice])]))
        if choice in _NEEDS_WORDS:
            text = await self._ask(Dialog(title, [*body, Paragraph(_NEEDS_WORDS[choice])], {"enter": choice}, typed=""))
        else:
            text = "" if await self._ask(Dialog(title, body, {"y": choice, "n": "not now"})) == "y" else None
        params = {"decision": decision["id"], "choice": choice, "text": text}
        return None if text is None else Request(choice, "decide", params)

    async def _diff_of(self, decision: Data) -> list[Block]:
        try:
            listed = await asyncio.wait_for(self._connection.call("decisions", all=True), DETAILS_WAIT_S)
        except GoaldError, TimeoutError:
            return [Paragraph("The daemon did not answer, so a diff that goes with this may be missing.")]
        return [Patch(each["diff"]) for each in listed if each["id"] == decision["id"] and each.get("diff")]


def _about(row: Data) -> Block:
    return Fields(
        [(row["kind"], row["title"]), ("project", project_name(row["project"])), ("status", status_text(row))]
    )
