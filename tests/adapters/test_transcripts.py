"""Transcripts, fed with output written for these tests in each CLI's format."""

import json
import os
import random
from datetime import UTC, datetime, timedelta

import pytest

from goald.domain.attempts import Usage
from goald_adapters import registry
from goald_adapters.agents.events import FINAL_MESSAGE_CHARS_MAX

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
LIMIT = "You've hit your limit \u00b7 resets 5pm (Europe/Vilnius)"


def fed(agent, *lines, env=None):
    adapter = registry.for_command("true") if agent == "command" else registry.by_name(agent)
    transcript = adapter.transcript(env or {"TZ": "UTC", "HOME": "/nonexistent"})
    for line in lines:
        transcript.feed((line if isinstance(line, str) else json.dumps(line)).encode() + b"\n")
    return transcript


def claude_says(text, **more):
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 5, "cache_read_input_tokens": 70, "output_tokens": 1}
    message = {"id": "m1", "content": [{"type": "text", "text": text}], "usage": usage}
    return {"type": "assistant", "message": message, **more}


def claude_retry(status, attempt, delay_ms=500):
    return {
        "type": "system",
        "subtype": "api_retry",
        "error_status": status,
        "attempt": attempt,
        "retry_delay_ms": delay_ms,
    }


SAYS = {
    "claude": claude_says,
    "codex": lambda text: {"type": "item.completed", "item": {"type": "agent_message", "text": text}},
    "opencode": lambda text: {"type": "text", "part": {"messageID": "m1", "text": text}},
    "gemini": lambda text: {"type": "message", "role": "assistant", "content": text, "delta": True},
}
FAILS = {
    "claude": lambda text, status: {"type": "result", "is_error": True, "result": text, "api_error_status": status},
    "codex": lambda text, status: {"type": "turn.failed", "error": {"message": f"unexpected status {status}: {text}"}},
    "opencode": lambda text, status: {"type": "error", "error": {"data": {"message": text, "statusCode": status}}},
    "gemini": lambda text, status: {"type": "result", "status": "error", "error": {"message": text}},
}


@pytest.mark.parametrize("agent", SAYS)
@pytest.mark.parametrize(
    ("text", "status", "kind"),
    [
        ("no", 401, "login"),
        ("API key not valid", 400, "login"),
        ("slow down", 429, "usage-limit"),
        ("insufficient_quota", 429, "setup"),
        ("oops", 503, "outage"),
        ("no such model", 404, "setup"),
        ("prompt is too long", 400, None),
    ],
)
def test_errors_after_some_work(agent, text, status, kind):
    result = fed(agent, SAYS[agent]("working"), FAILS[agent](text, status)).finish(status % 256, "", NOW)
    assert (result.failure and result.failure.kind, result.final_message) == (kind, "working")


@pytest.mark.parametrize("agent", SAYS)
def test_a_refused_first_request_needs_the_owner(agent):
    assert fed(agent, FAILS[agent]("unsupported parameter", 400)).finish(1, "", NOW).failure.kind == "setup"


@pytest.mark.parametrize("agent", SAYS)
def test_an_agents_own_words_are_never_a_failure(agent):
    result = fed(agent, SAYS[agent](LIMIT)).finish(0, "Error: rate limit", NOW)
    assert (result.final_message, result.failure) == (LIMIT, None)


@pytest.mark.parametrize("agent", SAYS)
def test_a_cli_that_could_not_start(agent):
    failure = fed(agent).finish(127, "env: node: No such file or directory\n", NOW).failure
    assert (failure.kind, "node: No such file" in failure.message) == ("setup", True)
    assert fed(agent).finish(143, "", NOW).failure is None


@pytest.mark.parametrize("agent", SAYS)
def test_odd_text_can_be_stored_and_shown(agent):
    transcript = fed(agent, SAYS[agent]("cut \ud83d\n\x1b[2J"))
    assert transcript.activity == "cut \\ud83d \\x1b[2J"
    assert transcript.finish(0, "", NOW).final_message == "cut \\ud83d\n\x1b[2J"


@pytest.mark.parametrize("agent", SAYS)
def test_damaged_output_is_skipped(agent):
    chance = random.Random(1)
    sound = [SAYS[agent]("x"), FAILS[agent]("x", 500), claude_retry(500, 1)]
    transcript = fed(agent, '{"a":' * 100_000, '{"type":"result","total_cost_usd":NaN}', "[]", '{"type":5}')
    for _ in range(500):
        line = bytearray(json.dumps(chance.choice(sound)).encode())
        line[chance.randrange(len(line))] = chance.randrange(256)
        transcript.feed(bytes(line) + b"\n")
    transcript.feed(json.dumps(SAYS[agent]("the end")).encode() + b"\n")
    result = transcript.finish(0, "", NOW)
    assert (result.final_message[-7:], result.failure, result.usage.cost_usd) == ("the end", None, None)


@pytest.mark.parametrize("agent", [*SAYS, "command"])
def test_only_the_end_of_a_huge_message_is_kept(agent):
    text = "x" * 2 * FINAL_MESSAGE_CHARS_MAX + " the end"
    message = fed(agent, SAYS.get(agent, str)(text)).finish(0, "", NOW).final_message
    assert message.endswith(" the end")
    assert len(message) <= FINAL_MESSAGE_CHARS_MAX


def test_claudes_cost_is_known_before_its_result(tmp_path):
    (session := tmp_path / ".claude/projects/a/s1.jsonl").parent.mkdir(parents=True)
    session.write_text('{"attachment": {"type": "budget_usd", "used": 2}}\n')
    transcript = fed("claude", {"type": "system", "subtype": "init", "session_id": "s1"}, env={"HOME": str(tmp_path)})
    assert transcript.usage.cost_usd == 2

    with session.open("a") as file:
        file.writelines(f'{{"type": "cost-state", "totalCostUSD": {total}}}\n' for total in (3, 1))
    assert transcript.finish(143, "", NOW).usage.cost_usd == 3


def test_claude_counts_a_message_once_and_a_subagent_does_not_speak_for_it():
    transcript = fed("claude", claude_says("mine"), claude_says("theirs", parent_tool_use_id="t1"))
    result = transcript.finish(143, "", NOW)
    assert (result.final_message, result.usage) == ("mine", Usage(15, 70, 1))


def test_claude_names_denied_calls_and_its_turn_limit_is_no_failure():
    denials = [{"tool_name": "Bash", "tool_input": {"command": "make test"}}] * 2
    ending = {"type": "result", "subtype": "error_max_turns", "is_error": True, "permission_denials": denials}
    result = fed("claude", ending).finish(1, "", NOW)
    assert (result.denials, result.failure) == (("Bash: make test",), None)


def codex_retry(reason, count="1/5"):
    return {"type": "error", "message": f"Reconnecting... {count} ({reason})"}


OFFLINE = codex_retry("Connection failed: error sending request", "waiting for network")


@pytest.mark.parametrize(
    ("agent", "events", "kind"),
    [
        ("claude", [claude_retry(401, 1)], None),  # A login that has just expired is renewed.
        ("claude", [claude_retry(401, 1), claude_retry(401, 2)], "login"),
        ("claude", [claude_retry(500, 9)], None),
        ("claude", [claude_retry(None, 11)], "outage"),
        ("claude", [claude_retry(429, 1, delay_ms=3_600_000)], "usage-limit"),
        ("codex", [codex_retry("unexpected status 401 Unauthorized")], "login"),
        ("codex", [codex_retry("high demand")] * 5, None),
        ("codex", [OFFLINE] * 4, "outage"),
        ("codex", [OFFLINE, SAYS["codex"]("back")] * 4, None),
        ("opencode", [{"type": "goald_retry", "message": "Overloaded", "attempt": 1, "wait_ms": 2000}], None),
        ("opencode", [{"type": "goald_retry", "message": "odd", "attempt": 11, "wait_ms": 2000}], "outage"),
    ],
)
def test_when_waiting_is_hopeless(agent, events, kind):
    transcript = fed(agent, *events)
    assert (transcript.hopeless and transcript.hopeless.kind) == kind
    if kind:
        assert transcript.finish(143, "", NOW).failure.kind == kind


def test_codex_is_not_held_up_by_a_pipe_in_place_of_its_session(tmp_path):
    folder = tmp_path / "sessions/2027/01/02"
    folder.mkdir(parents=True)
    os.mkfifo(folder / "rollout-1-abc.jsonl")
    transcript = fed("codex", {"type": "thread.started", "thread_id": "abc"}, env={"CODEX_HOME": str(tmp_path)})
    assert transcript.finish(1, "", NOW).usage == Usage()


def test_gemini_joins_the_pieces_of_its_last_message_only():
    tool = [{"type": "tool_use", "tool_name": "glob"}, {"type": "tool_result", "output": "tool output"}]
    stats = {"type": "result", "stats": {"total_tokens": 130, "input_tokens": 100, "output_tokens": 10, "cached": 60}}
    said = SAYS["gemini"]
    result = fed("gemini", said("first"), *tool, said("la"), said("st"), stats).finish(0, "", NOW)
    assert (result.final_message, result.usage) == ("last", Usage(40, 60, 30))


@pytest.mark.parametrize(
    ("stdout", "stderr", "exit_code", "kind", "hours"),
    [
        (LIMIT, "", 0, "usage-limit", 3),
        (f"Reading files\n\x1b[31m{LIMIT}\x1b[0m\r\n\n", "", 0, "usage-limit", 3),
        ("", LIMIT, 0, "usage-limit", 3),
        ("some work", LIMIT, 1, "usage-limit", 3),
        ("5-hour limit reached \u2219 resets 2pm\n/upgrade to increase your usage limit.", "", 1, "usage-limit", 2),
        ("", "ERROR: You\u2019ve hit your usage limit. Try again at 1:00 PM.\ntokens used\n1,2", 1, "usage-limit", 1),
        ("You've hit your limit \u00b7 resets whenever", "", 0, "usage-limit", None),
        ("You've hit your limit", "", 0, "usage-limit", None),
        ("Invalid API key \u00b7 Please run /login", "", 1, "login", None),
        ('API Error: 529 {"type":"overloaded_error"}', "", 1, "outage", None),
        ("", "sh: 1: nope: not found", 127, "setup", None),
        ("", "sh: 1: ./a: Permission denied", 126, "setup", None),
        ("", "/bin/sh: 1: Syntax error: Unterminated quoted string", 2, "setup", None),
    ],
)
def test_a_commands_failure(stdout, stderr, exit_code, kind, hours):
    failure = fed("command", stdout).finish(exit_code, stderr, NOW).failure
    assert (failure.kind, failure.resets_at) == (kind, hours and NOW + timedelta(hours=hours))


@pytest.mark.parametrize("exit_code", [0, 1])
@pytest.mark.parametrize(
    "stdout",
    [
        f"Goal: handle this message:\n{LIMIT}\nWrite a handoff when you are done.",
        f'The client now retries after "{LIMIT}"',
        f"E   AssertionError: {LIMIT}",
        f"    {LIMIT}",
        f"> {LIMIT}",
        "You've hit your limit of retries, so I raised it.",
        "Usage limit reached is now shown in red.",
        "I added a rate limit: HTTP 429 after 5 requests.",
        "Invalid API key",
        "",
    ],
)
def test_a_command_that_only_mentions_a_limit(stdout, exit_code):
    result = fed("command", stdout).finish(exit_code, "", NOW)
    assert (result.final_message, result.failure) == (stdout, None)
