"""The result envelope of one attempt, in the keys that Wave's tools read."""

import msgspec

from goald.domain.waves import markers
from goald.domain.waves.events import Work
from goald.domain.waves.plan import Stage, WaveAgent
from goald.domain.waves.state import Turn
from goald.projections.signals import timestamp

_SECTIONS: dict[Stage, str] = {"cont-eval": "contEval", "cont-qa": "contQa"}


def envelope(agent: WaveAgent, number: int, turn: Turn, work: Work) -> bytes:
    reading, stage = turn.account.reading, turn.attempt.stage
    proof = reading.last(markers.Proof)

    def file(path: str) -> dict[str, object]:
        return {"path": path, "exists": path in work.files, "sha256": work.files.get(path) or None}

    document = {
        "schemaVersion": 2,
        "agentId": agent.id,
        "waveNumber": number,
        "attempt": turn.attempt.round,
        "completedAt": timestamp(turn.at),
        "exitCode": turn.exit_code,
        "role": stage,
        "proof": proof
        and {
            "state": "satisfied" if proof.state == "met" else "gap",
            "completion": proof.completion,
            "durability": proof.durability,
            "proofLevel": proof.proof,
            "detail": proof.detail,
        },
        "deliverables": list(map(file, agent.deliverables)),
        "proofArtifacts": [file(artifact.path) | {"kind": artifact.kind} for artifact in agent.proof_artifacts],
        "gaps": reading.every(markers.Gap),
        "unresolvedBlockers": [turn.account.unfinished] if turn.account.unfinished else [],
        _SECTIONS.get(stage, stage): {"markers": reading.markers, "rejectedLines": reading.rejected},
        "message": turn.account.message,
        "commit": work.commit,
        "changedPaths": work.changed,
        "outsideOwnership": work.outside,
        "checks": work.checks,
    }
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
