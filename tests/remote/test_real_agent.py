"""A real agent CLI and reviewer on a worker. Only the model is scripted."""

import json

import pytest

from tests.adapters.test_real_rounds import CLAIM, CONTRACT, FIX
from tests.support.model_server import Say, ScriptedModel
from tests.support.model_steps import OUTPUT_TOKENS
from tests.support.real_agents import agent_env

pytestmark = pytest.mark.real_agent


def test_the_cli_and_its_key_are_the_workers_own(fleet):
    host = fleet.host
    fleet.repo()
    (host.root / "g.yaml").write_text(CONTRACT)
    evidence = [{"path": "value.txt", "quote": "fixed for good"}]
    opinion = {"id": "C2", "verdict": "proven", "reason": "So it says.", "evidence": evidence}
    with ScriptedModel() as model:
        model.worker(FIX, CLAIM, Say("Done."))
        model.reviewer(Say(json.dumps({"criteria": [opinion], "findings": []})))
        fleet.start("one", **agent_env("claude", host.root / "workers-user", model))

        status = host.json("run", host.root / "g.yaml", "--agent", "claude", "--on", fleet.queue)

    assert [criterion["by"] for criterion in status["criteria"]] == ["host", "reviewer"]
    assert status["usage"]["output_tokens"] == 4 * OUTPUT_TOKENS
    assert [event["worker"] for event in host.events("g", "attempt.ended")] == ["one", "one"]
