"""What the owner can do from the dashboard. An action is only requested until the daemon has answered."""

import os
import shlex
from collections.abc import Awaitable, Callable
from typing import Any

from goald.cli import parsing
from goald.cli.status_text import status_text
from goald.client import Unreachable
from goald.errors import GoaldError, Invalid
from goald.projections.report.blocks import Block, Data, Fields, Paragraph, Patch, Quoted
from goald.tui.board import Board, Receipt, project_name
from goald.tui.connection import Connection
from goald.tui.dialogs import Dialog

_NEEDS_WORDS = {"answer": "Your answer, for the agent:", "reject": "Your comment, if you have one:"}


def possible(row: Data | None) -> list[str]:
    """What makes sense for this row. The daemon has the last word."""
    if row is None or row["status"] in ("done", "failed", "cancelled", "superseded"):
        return []
    choices = row["decisions"][0]["choices"] if row["decisions"] else {}
    verbs = [*(["decide"] if choices else []), *(choice for choice in ("accept", "reject") if choice in choices)]
    verbs += {"paused": ["resume"], "needs-decision": ["resume"], "draft": []}.get(row["status"], ["pause"])
    return [*verbs, *(["steer", "rerun"] if row["kind"] != "batch" else []), "cancel"]


class Actions:
    def __init__(
        self,
        connection: Connection,
        board: Board,
        ask: Callable[[Dialog], Awaitable[str | None]],
        tell: Callable[[Receipt], None],
    ) -> None:
        self._connection, self._board, self._ask, self._tell = connection, board, ask, tell

    async def do(self, verb: str, row: Data, decision: Data | None) -> None:
        """The target is fixed here, so nothing that happens behind a dialog can change it."""
        if verb in ("decide", "accept", "reject"):
            await self._decide(row, decision, None if verb == "decide" else verb)
        else:
            await getattr(self, f"_{verb}")(row)

    async def _request(self, verb: str, row: Data, method: str, **params: Any) -> None:
        receipt = Receipt(row["stream"], row["id"], verb)
        self._board.ask(receipt)
        self._tell(receipt)
        target = {} if "decision" in params else {"goal": row["stream"]}
        try:
            view = await self._connection.call(method, **target, **params)
        except Unreachable:
            receipt.state, receipt.text = "unconfirmed", "The daemon did not answer. Look before you repeat it."
        except GoaldError as error:
            receipt.state, receipt.text = "refused", f"{error.message} {error.hint}"
        else:
            receipt.state, receipt.text = "confirmed", f"It is {status_text(view)}." if "at_rest" in view else ""
        self._tell(receipt)

    def _decline(self, verb: str, row: Data, why: str) -> None:
        self._board.ask(receipt := Receipt(row["stream"], row["id"], verb, "refused", why))
        self._tell(receipt)

    async def _pause(self, row: Data) -> None:
        await self._request("pause", row, "pause")

    async def _cancel(self, row: Data) -> None:
        whole = "" if row["kind"] == "goal" else f", with all that this {row['kind']} has not finished"
        body: list[Block] = [_about(row), Paragraph(f"It ends for good{whole}. Its changes stay.")]
        if await self._ask(Dialog(f"Cancel {row['id']}?", body, {"y": "cancel it", "n": "keep it"})) == "y":
            await self._request("cancel", row, "cancel")

    async def _steer(self, row: Data) -> None:
        body: list[Block] = [_about(row), Paragraph("Your message, for its next round:")]
        if text := await self._ask(Dialog(f"Steer {row['id']}", body, {"enter": "send"}, typed="")):
            if row["kind"] == "wave":
                await self._request("steer", row, "wave.post", kind="orchestrator-guidance", summary=text)
            else:
                await self._request("steer", row, "steer", text=text)

    async def _rerun(self, row: Data) -> None:
        if row["kind"] != "wave":
            await self._request("rerun", row, "verify", env=dict(os.environ))
            return
        body: list[Block] = [_about(row), Paragraph("Which agents, by id? Every later stage runs again after them.")]
        if typed := await self._ask(Dialog(f"Rerun in {row['id']}", body, {"enter": "rerun"}, typed="")):
            await self._request("rerun", row, "wave.rerun", agents=typed.replace(",", " ").split())

    async def _resume(self, row: Data) -> None:
        budget: dict[str, Any] = {}
        if row["reason"] == "budget":
            example = next((command.partition(" --")[2] for command in row["next"] if " --" in command), "rounds 10")
            body: list[Block] = [Quoted(row["detail"]), Paragraph("Add --rounds, --wall, --tokens or --cost:")]
            typed = await self._ask(Dialog(f"Resume {row['id']}", body, {"enter": "resume"}, typed=f"--{example}"))
            if typed is None:
                return
            parser = parsing.Parser(prog="goalctl resume", add_help=False)
            parsing.add_budget_arguments(parser, "")
            try:
                budget = parsing.budget_of(parser.parse(shlex.split(typed)))
            except (Invalid, ValueError) as error:
                self._decline("resume", row, str(error))
                return
        await self._request("resume", row, "resume", env=dict(os.environ), **budget)

    async def _decide(self, row: Data, decision: Data | None, choice: str | None) -> None:
        if decision is None:
            self._decline(choice or "decide", row, "It has no open decision.")
            return
        title, choices = f"{row['id']}: {decision['kind']} ({decision['id']})", decision["choices"]
        body: list[Block] = [Quoted(decision["text"]), *await self._diff_of(decision)]
        if decision["kind"] == "budget" and choice != "reject":
            await self._resume(row)
            return
        if choice not in choices:
            keys = {str(number): name for number, name in enumerate(choices, 1)}
            meanings = Fields([(f"{key} {name}", choices[name]) for key, name in keys.items()])
            choice = keys.get(await self._ask(Dialog(title, [meanings, *body], keys)) or "")
        if choice is None:
            return
        body.insert(0, Fields([(choice, choices[choice])]))
        if choice in _NEEDS_WORDS:
            text = await self._ask(Dialog(title, [*body, Paragraph(_NEEDS_WORDS[choice])], {"enter": choice}, typed=""))
        else:
            text = "" if await self._ask(Dialog(title, body, {"y": choice, "n": "not now"})) == "y" else None
        if text is not None:
            await self._request(choice, row, "decide", decision=decision["id"], choice=choice, text=text)

    async def _diff_of(self, decision: Data) -> list[Block]:
        try:
            listed = await self._connection.call("decisions", all=True)
        except GoaldError as error:
            return [Paragraph(f"Its details cannot be fetched: {error.message}")]
        return [Patch(each["diff"]) for each in listed if each["id"] == decision["id"] and each.get("diff")]


def _about(row: Data) -> Block:
    return Fields(
        [(row["kind"], row["title"]), ("project", project_name(row["project"])), ("status", status_text(row))]
    )
