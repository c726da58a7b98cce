"""What `goalctl agent` means for an agent of a wave."""

import asyncio

from msgspec.structs import replace

from goald.daemon.methods.agent_verbs import BlockParams, ClaimParams, FlagParams, ProgressParams, TextParams
from goald.daemon.methods.registry import Call, Target
from goald.daemon.waves.attempts import read_account
from goald.daemon.waves.speakers import redactor_for, speak, speaker_in
from goald.domain.base import Event
from goald.domain.waves import coordination
from goald.domain.waves.records import Posted, RecordKind
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.files import read_tail

STDOUT_BYTES_READ = 64 << 10
_AS_RECORDS: dict[type[Target], tuple[RecordKind, str]] = {
    ProgressParams: ("evidence", "Noted."),
    ClaimParams: (
        "claim",
        "Your claim is recorded; it is not proof. End with your markers, and goald checks your work.",
    ),
    BlockParams: ("blocker", "The blocker keeps the wave open until you or the owner resolve it."),
    FlagParams: ("human-escalation", "The owner will be asked. Change nothing more, and end your turn."),
    TextParams: ("human-feedback", "The owner will see it. If you end first, you are started again with the answer."),
}


async def post(call: Call, wave: Wave, record: Posted) -> Posted:
    """Returns the record as it is in the log, which may be an earlier copy of it."""
    kept: list[Posted] = []

    def command(wave: Wave, speaker: str) -> list[Event]:
        signed = replace(record, author=speaker, attempt=call.caller.number if speaker in wave.seats else 0)
        if earlier := coordination.earlier_copy(wave, signed):
            kept.append(earlier.record)
            return []
        return coordination.post(wave, signed)

    applied = await speak(call, wave, command)
    if applied is None:
        return kept[0]
    recent = reversed(call.host.world.get(wave.stream, Wave).recent)
    found = next((each for each in recent if each.seq == applied.seq), None)
    return found or replace(record, seq=applied.seq, author=speaker_in(call, wave), at=call.host.now())


async def say(call: Call, wave: Wave, params: Target) -> object:
    if not isinstance(params, TextParams):
        raise Invalid("not-in-a-wave", "A wave has no rounds to put off.", "To wait for news, use goalctl signal wait.")
    if call.caller.kind != "attempt":
        raise Refused("agents-only", f"Only an agent of {wave.id} can say that.", "See goalctl wave post --help")
    text, evidence = params.text, params.evidence if isinstance(params, ClaimParams) else ""
    if isinstance(params, ClaimParams) and wave.is_resident(speaker := speaker_in(call, wave)):
        return await _hand_in(call, wave, speaker, f"{text}\n{evidence}")
    kind, reply = _AS_RECORDS[type(params)]
    record = await post(call, wave, Posted(kind, "", text, evidence))
    task = call.host.world.get(wave.stream, Wave).ended_tasks.get(f"r{record.seq}")
    message = f"That has been answered: {task.answer}" if task else reply
    return {"goal": wave.id, "id": f"r{record.seq}", "message": message}


async def _hand_in(call: Call, wave: Wave, agent: str, text: str) -> object:
    folder = call.host.layout.attempt(wave.stream, call.caller.number)
    # The final message of a command of the owner's is its stdout.
    if wave.attempts[call.caller.number].executor.command and (folder / "stdout").exists():
        text = f"{read_tail(folder / 'stdout', STDOUT_BYTES_READ)}\n\n{text}"
    account = await asyncio.to_thread(read_account, folder, wave.agent(agent), text, redactor_for(call, wave))
    await speak(call, wave, lambda wave, speaker: coordination.claim(wave, speaker, account))
    return {"goal": wave.id, "message": "Your work is handed in. Change nothing, and run goalctl signal wait."}
