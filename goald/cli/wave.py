"""`wave`: runs a wave, and coordinates it. Flags are named as in Wave, but the daemon decides who is speaking."""

import argparse
import os
lazy from typing import Any

lazy import msgspec

from goald.cli import wave_flags
from goald.cli.output import print_json, say, say_notices, show
from goald.client import Client
from goald.errors import Invalid
from goald.text import count, one_line
lazy from goald.cli.following import conclude, follow
lazy from goald.cli.parsing import budget_of
lazy from goald.cli.starting import additions_of, wishes_of
lazy from goald.cli.status_text import show_status
lazy from goald.domain.model import EVENT_TYPES
lazy from goald.projections.waves import exports

_ACTIONS = {
    "acknowledge": "ack",
    "cancel": "dismiss",
    "reroute": "reassign",
    "answer-human": "answer",
    "resolve-policy": "resolve",
    "mark-advisory": "defer",
    "mark-stale": "defer",
}
_KINDS = {"clarification": "clarification-request", "human-input": "human-feedback", "escalation": "human-escalation"}

add_wave_arguments = wave_flags.add_wave_arguments


def wave(args: argparse.Namespace) -> int:
    commands = {"run": _run, "status": _status, "export": _export, "post": _post, "task": _task}
    commands |= {"proof": _proof, "rerun": _rerun, "dep": _dep}
    return commands.get(args.command, _text)(args)


def _call(args: argparse.Namespace, method: str, **params: object) -> Any:
    given = {name: value for name, value in params.items() if value is not None}
    which = getattr(args, "name", None) or args.wave
    number, name = (int(which), None) if which and which.isdecimal() and len(which) < 10 else (None, which)
    return Client().call(f"wave.{method}", goal=name, wave=number, lane=args.lane, **given)


def _answer(args: argparse.Namespace, reply: object, *lines: str) -> int:
    if args.json:
        print_json(reply)
    for line in () if args.json else lines:
        show(line)
    return 0


def _run(args: argparse.Namespace) -> int:
    client = Client()
    params = {
        name: getattr(args, name) for name in ("file", "lane", "start_from", "again", "parallel", "ack_timeout_s")
    }
    params |= {"additions": additions_of(args), "wishes": wishes_of(args), **budget_of(args)}
    begun = client.call("wave.run", env=dict(os.environ), **params)
    view = begun["status"]
    say_notices(begun["notices"])
    say(f"Wave {view['id']}: {count(len(view['agents']), 'agent')}, {count(len(view['criteria']), 'check')}")
    if not args.detach:
        return follow(args, client, view, begun["cursor"])
    conclude(args, client.call("wave.begun", goal=view["stream"]))
    return 0


def _status(args: argparse.Namespace) -> int:
    view = _call(args, "status")
    if args.agent:
        view["agents"] = [agent for agent in view["agents"] if agent["id"].lower() == args.agent.lower()]
    (print_json if args.json else show_status)(view)
    return 0


def _text(args: argparse.Namespace) -> int:
    reply = _call(args, args.command, agent=(args.whose or args.agent) if args.command == "inbox" else None)
    return _answer(args, reply, reply["text"].rstrip())


def _export(args: argparse.Namespace) -> int:
    view = _call(args, "status")
    kinds = {kind.__struct_config__.tag: kind for kind in EVENT_TYPES}
    history = (msgspec.convert(event, kinds[event["type"]]) for event in Client().events(view["stream"]))
    lines = exports.coordination_lines if args.log == "coordination" else exports.control_plane_lines
    for line in lines(history, view["lane"], view["wave"]):
        print_json(line)
    return 0


def _split(lists: list[str]) -> list[str]:
    return [item.strip() for text in lists for item in text.split(",") if item.strip()]


def _post(args: argparse.Namespace) -> int:
    summary = args.summary if args.summary is not None else args.words if args.command == "post" else None
    if summary is None or args.kind is None:
        raise Invalid("usage", "A record needs --kind and --summary.", "See goalctl wave post --help")
    linked = [args.id, args.closure_condition and args.closure_condition.removeprefix("clarification:")]
    record = _call(
        args,
        "post",
        agent=args.agent,
        kind=_KINDS.get(args.kind, args.kind),
        summary=summary,
        targets=_split(args.targets),
        depends_on=[*_split(args.depends_on), *filter(None, linked)],
        blocking=args.blocking in ("true", "yes", "on", "1") and args.severity not in ("advisory", "stale"),
        **{name: getattr(args, name) for name in ("detail", "priority", "status", "artifacts", "topic")},
    )
    if args.agent and args.agent.lower() != record["author"].lower():
        say(f"It is on record as from the {record['author']}: --agent does not change who is speaking.")
    return _answer(args, record, _task_line(record) if "status" in record else f"Posted as {record['id']}.")


def _task_line(task: dict[str, Any]) -> str:
    whose = f"from {task['author']} for {task['assignee'] or 'the owner'}"
    answer = f" Answer: {one_line(task['answer'], 4000)}" if task["answer"] else ""
    return f"{task['id']} {task['status']} {task['kind']} {whose}: {one_line(task['summary'])}{answer}"


def _task(args: argparse.Namespace) -> int:
    words = args.words[1:] if args.words[:1] == ["act"] else args.words
    action, name, text = (*words, None, None, None)[:3]
    action, name = _ACTIONS.get(action or "", action or "list"), args.id or name
    if action not in wave_flags.TASK_ACTIONS or len(words) > 3:
        raise Invalid("usage", f"There is no action {one_line(' '.join(words))!r}.", "See goalctl wave task --help")
    if action == "create":
        return _post(args)
    if action == "list":
        tasks = _call(args, "tasks", agent=args.agent, all=args.all)
        return _answer(args, tasks, *(list(map(_task_line, tasks)) or ["No task is open."]))
    if name is None:
        raise Invalid("usage", "Name the task.", "goalctl wave task list shows the ids.")
    if action == "get":
        task = _call(args, "tasks", id=name)
        return _answer(args, task, _task_line(task), *filter(None, (task["detail"], task["escalated"])))
    text = args.response or text or args.detail or args.summary
    task = _call(args, "act", id=name, action=action, text=text, to=args.to)
    return _answer(args, task, _task_line(task))


def _proof(args: argparse.Namespace) -> int:
    names = ("agent", "artifacts", "components", "all_components", "completion", "durability", "proof", "doc_impact")
    params = {name: getattr(args, name) for name in (*names, "detail")}
    reply = _call(args, "proof", action=args.action.replace("list", "get"), id=args.id or args.which, **params)
    lines = [
        f"{each['id']} {each['state']} for {each['agent']}: {one_line(', '.join(a['path'] for a in each['artifacts']))}"
        for each in reply["bundles"]
    ]
    return _answer(args, reply, *(lines or ["There is no bundle."]))


def _rerun(args: argparse.Namespace) -> int:
    action, *agents = args.words if args.words[:1] in (["request"], ["get"], ["clear"]) else ["request", *args.words]
    agents = _split([*agents, *args.agents])
    reply = _call(args, "rerun", action=action, agents=agents, stage=args.stage, reason=args.reason)
    waiting = [f"{each['id']} waits: {', '.join(each['agents']) or each['stage']}" for each in reply["reruns"]]
    return _answer(args, reply, *(waiting or [f"{reply['id']} is applied." if reply["id"] else "No rerun is waiting."]))


def _dep(args: argparse.Namespace) -> int:
    action = "defer" if args.status == "deferred" else "show" if args.action in ("list", "render") else args.action
    names = (
        "summary",
        "detail",
        "owner_lane",
        "owner_wave",
        "requester_lane",
        "requester_wave",
        "targets",
        "artifacts",
    )
    params = {name: getattr(args, name) for name in (*names, "priority", "required")}
    reply = _call(args, "dep", action=action, id=args.id or args.which, **params)
    lines = [
        f"{t['id']} {t['status']}, lane {t['owner_lane']} owes lane {t['requester_lane']}: {one_line(t['summary'])}"
        for t in (reply if action == "show" else [reply])
    ]
    return _answer(args, reply, *(lines or ["There is no ticket."]))
