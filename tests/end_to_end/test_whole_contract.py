"""A contract with every kind of check, with the real Claude Code as reviewer. Its model and the worker are scripted."""

import json

import pytest

from tests.support.contracts import command, write_contract
from tests.support.model_server import Say, ScriptedModel
from tests.support.real_agents import agent_env

CHECKS = {
    "C2": {"kind": "file", "path": "NOTES.md"},
    "C3": {"kind": "contains", "path": "NOTES.md", "regex": r"^Version \d+$"},
    "C4": {"kind": "absent", "pattern": r"legacy\(", "paths": ["src"]},
    "C5": {"kind": "verifier", "ask": "Do the notes say what replaced the old call?"},
    "C6": {"kind": "human", "ask": "Do the notes read well?"},
}
AGENT = "echo 'modern()' >src/app.txt; echo fixed >value.txt; printf 'Version 2\\nmodern replaces legacy\\n' >NOTES.md"


@pytest.mark.real_agent
def test_all_seven_kinds_reach_done_through_an_amendment_a_review_and_a_sign_off(host):
    project = host.repo({"value.txt": "broken\n", "src/app.txt": "legacy()\n", "api.txt": "stable\n"})
    others = [{"id": name, "statement": f"{name} holds", "check": check} for name, check in CHECKS.items()]
    invariants = [{"id": "I1", "statement": "The API stays", "check": {"kind": "diff", "paths": ["api.txt"]}}]
    path = write_contract(project, [command("C1", "grep -q fixxed value.txt"), *others], invariants=invariants)
    opinion = {"id": "C5", "verdict": "proven", "evidence": [{"path": "NOTES.md", "quote": "modern replaces legacy"}]}
    with ScriptedModel() as model:
        host.env |= agent_env("claude", host.root / "user", model)
        model.reviewer(Say(json.dumps({"criteria": [opinion], "findings": []})))
        stopped = host.json("run", path, "--agent-cmd", AGENT, "--reviewer", "claude", expect=20)
        assert (stopped["reason"], model.received("reviewer")) == ("stalled", [])

        write_contract(project, [command("C1", "grep -q fixed value.txt"), *others], invariants=invariants)
        host.ctl("amend", "g", path, "--why", "A typing error in C1")
        assert host.json("wait", "g", expect=20)["reason"] == "sign-off"
    host.ctl("decide", "g", "accept")
    status = host.json("wait", "g")
    assert (status["generation"], status["rounds"]) == (2, stopped["rounds"])
    proved = {criterion["kind"]: (criterion["status"], criterion["by"]) for criterion in status["criteria"]}
    by_host = dict.fromkeys(("command", "file", "contains", "absent", "diff"), ("pass", "host"))
    assert proved == {**by_host, "verifier": ("pass", "reviewer"), "human": ("pass", "owner")}
