"""A Ralph prd.json as a contract. `passes` and `notes` are the agent's word, and are left out."""

import functools
import json
import re
from dataclasses import dataclass

from goald.contracts import shell_words
from goald.contracts.imported import Importer
from goald.contracts.json_reader import Object, read_json, text_of
from goald.contracts.names import slug, title_from
from goald.contracts.plans import find_cycle, in_order
from goald.contracts.problems import Report, letters, nearest, quoted
from goald.domain.contract import Contract, Step
from goald.text import count

_STORIES = ("userStories", "stories", "tasks", "features", "items")
_CRITERIA = ("acceptanceCriteria", "acceptance", "criteria", "steps")
_STORY_COMMANDS = ("validation", "verification", "verify", "testCommand", "verificationCommands", "verifyCommands")
_GOAL_COMMANDS = ("verificationCommands", "verifyCommands", "qualityGates", "qualityChecks", "testCommand")
_NEEDS = ("dependsOn", "dependencies", "blockedBy")
_STORY_DETAILS = ("filesToCreate", "filesToModify", "files", "technicalNotes")
_BACKGROUND = ("context", "techStack", "executionPolicy", "designSystem", "primaryMetric", "primaryMetricDirection")
_NAMED_PRIORITIES = {"critical": 0, "highest": 0, "must": 1, "high": 1, "medium": 2, "should": 2, "low": 3, "could": 3}


@dataclass
class _Story:
    source: Object
    name: str
    title: str
    priority: float


def read_prd(text: str, importer: Importer) -> Contract | None:
    report = importer.report
    document = read_json(text, report)
    if report.failed:
        return None
    top = document if isinstance(document, Object) else Object()
    stories = _stories(document, report)
    plan = _plan(stories, importer)
    for key in _GOAL_COMMANDS:
        _add_commands(top.first(key), importer, "")
    if report.failed:
        return None
    _mention_passes(stories, report)
    project = text_of(top.first("project", "projectName", "name", "title"))
    branch = text_of(top.first("branchName", "branch"))
    description = text_of(top.first("description", "projectDescription", "overview", "goal"))
    outcome = description or f"Every user story of {project or 'the project'} meets its acceptance criteria"
    return Contract(
        id=slug(branch.removeprefix("ralph/") or project or "prd"),
        title=title_from(": ".join(filter(None, (project, description))) or stories[0].title),
        outcome=outcome,
        intent=outcome,
        criteria=importer.criteria,
        non_goals=tuple(_texts(top.first("nonGoals", "outOfScope"))) or ("Work that no user story asks for",),
        constraints=tuple(_texts(top.first("constraints"))),
        plan=plan,
        step_per_round=True,
        background="\n".join(_labelled(top, _BACKGROUND)),
        branch=branch or None,
    )


def _list(value: object) -> list[object]:
    if isinstance(value, Object):
        return list(value.values())
    return value if isinstance(value, list) else [value]


def _texts(value: object) -> list[str]:
    return [text for item in _list(value) if (text := text_of(item))]


def _labelled(source: Object, keys: tuple[str, ...]) -> list[str]:
    values = ((key, source.first(key)) for key in keys)
    return [
        f"{key}: {text_of(value) or text_of(json.dumps(value, ensure_ascii=False))}" for key, value in values if value
    ]


def _stories(document: object, report: Report) -> list[_Story]:
    listed = document.first(*_STORIES) if isinstance(document, Object) else document
    if not isinstance(listed, list | Object) or not listed:
        keys = list(document) if isinstance(document, Object) else []
        meant = next((key for key in keys if nearest(key, ["userStories"])), None)
        fix = 'Add "userStories": a list of objects, each with a "title" and "acceptanceCriteria".'
        misspelt = f" (it has {quoted(meant)})" if meant and meant != "userstories" else ""
        report.error(1, f"the file states no goal: it has no user stories in `userStories`{misspelt}", fix)
        return []
    stories: list[_Story] = []
    for number, source in enumerate(_list(listed), 1):
        if not isinstance(source, Object):
            line = stories[-1].source.line if stories else 1
            fix = 'Write it as {"title": ..., "acceptanceCriteria": [...]}.'
            report.error(line, f"story {number} is not an object", fix)
            continue
        name = text_of(source.first("id")) or f"Story {number}"
        description = text_of(source.first("description", "story"))
        title = text_of(source.first("title", "name")) or (title_from(description) if description else name)
        stories.append(_Story(source, name, title, _priority(source, name, report)))
    return sorted(stories, key=lambda story: story.priority)


def _priority(source: Object, name: str, report: Report) -> float:
    typed = text_of(source.first("priority")).lower()
    if re.fullmatch(r"p?-?[0-9]{1,9}(\.[0-9]+)?", typed):
        return float(typed.removeprefix("p"))
    if typed and typed not in _NAMED_PRIORITIES:
        message = f"{quoted(name)} has the priority {quoted(typed)}, so it goes last"
        report.warning(source.line, message, "Give a whole number; the lowest goes first.")
    return _NAMED_PRIORITIES.get(typed, float("inf"))


def _needs(stories: list[_Story], report: Report) -> dict[str, list[str]]:
    """What each story waits for. A story's key is its place in the list, since ids do get repeated."""
    places: dict[str, list[str]] = {}
    for place, story in enumerate(stories):
        places.setdefault(story.name.casefold(), []).append(str(place))
        if len(places[story.name.casefold()]) > 1:
            report.warning(story.source.line, f"the id {quoted(story.name)} is used twice", "Give each story its own.")
    needs: dict[str, list[str]] = {}
    for place, story in enumerate(stories):
        needs[str(place)] = []
        for name in (name.strip() for text in _texts(story.source.first(*_NEEDS)) for name in text.split(",")):
            if name.casefold() not in places:
                message = f"{quoted(story.name)} depends on {quoted(name)}, which is no story here"
                report.warning(story.source.line, message, "Correct the id, or remove it.")
            needs[str(place)] += places.get(name.casefold(), [])[:1]
    return needs


def _plan(stories: list[_Story], importer: Importer) -> tuple[Step, ...]:
    needs = _needs(stories, importer.report)
    if cycle := [stories[int(place)] for place in find_cycle(needs)]:
        message = f"the stories depend on each other in a cycle: {quoted(' -> '.join(story.name for story in cycle))}"
        importer.report.error(cycle[0].source.line, message, "Remove one of these dependencies.")
    ids = {place: f"S{number}" for number, place in enumerate(needs if cycle else in_order(needs), 1)}
    return tuple(
        _step(stories[int(place)], name, tuple(dict.fromkeys(ids[need] for need in needs[place])), importer)
        for place, name in ids.items()
    )


def _step(story: _Story, step_id: str, depends_on: tuple[str, ...], importer: Importer) -> Step:
    source, subject = story.source, f"{story.name} ({story.title})"
    description = text_of(source.first("description", "story"))
    sentences, proves = [], []
    for criterion in _criteria(story, importer.report):
        if isinstance(criterion, Object):
            sentence = text_of(criterion.first("text", "description", "criterion", "criteria", "title", "name"))
            commands = _add_commands(criterion.first("testCommand", "command"), importer, subject)
        else:
            sentence, commands = re.sub(r"^(?:[-*] )?(?:\[[ xX]\] )?", "", text_of(criterion)), []
        if not (sentence or commands):
            fix = "Write each acceptance criterion as one string."
            importer.report.error(source.line, f"{quoted(story.name)} has a criterion that is not text", fix)
        sentences.append(sentence)
        proves += commands or importer.add_sentence(sentence, is_evidence=False, subject=subject)
    for key in _STORY_COMMANDS:
        proves += _add_commands(source.first(key), importer, subject)
    if not proves:
        say = importer.report.warning if description or story.title != story.name else importer.report.error
        say(source.line, f"{quoted(story.name)} has no acceptance criteria", 'Add "acceptanceCriteria": ["..."].')
        proves = importer.add_sentence(description or story.title, is_evidence=False, subject=subject)
    accepted = ["Acceptance criteria:", *(f"- {sentence}" for sentence in sentences if sentence)] if sentences else []
    detail = "\n".join(filter(None, [description, *accepted, *_labelled(source, _STORY_DETAILS)]))
    return Step(step_id, f"{story.name}: {story.title}", detail, tuple(dict.fromkeys(proves)), depends_on)


@functools.lru_cache(maxsize=64)  # Every story has the same keys.
def _is_misspelt_criteria(key: str) -> bool:
    return key not in map(letters, _CRITERIA) and nearest(key, ["acceptanceCriteria"]) is not None


def _criteria(story: _Story, report: Report) -> list[object]:
    value = story.source.first(*_CRITERIA)
    for key in filter(_is_misspelt_criteria, story.source):
        message = f"{quoted(story.name)} has the unknown key {quoted(key)}, which would drop its conditions"
        report.error(story.source.line, message, "Did you mean `acceptanceCriteria`?")
    listed = value.split("\n") if isinstance(value, str) else _list(value)
    return [item for item in listed if item is not None and (not isinstance(item, str) or text_of(item))]


def _add_commands(value: object, importer: Importer, subject: str) -> list[str]:
    """Under a key that is meant for commands, people also write sentences, and objects that hold a command."""
    if isinstance(value, Object) and value.first("command", "commands", "run", "cmd"):
        value = value.first("command", "commands", "run", "cmd")
    if isinstance(value, list | Object):
        if isinstance(value, Object):
            value = [item for key, item in value.items() if key not in ("passes", "notes", "status", "type")]
        return [name for item in value for name in _add_commands(item, importer, subject)]
    if not (text := text_of(value)):
        return []
    if importer.find(text, is_evidence=True).checks and not shell_words.reads_as_command(text):
        return importer.add_sentence(text, is_evidence=True, subject=subject)
    is_command = shell_words.is_known(text) if subject else shell_words.is_plausible(text)
    if is_command and not re.search(r"`| (the|that|should|must|passes|succeeds) ", f"{text} "):
        return importer.add_command(text)
    return importer.add_sentence(text, is_evidence=True, subject=subject)


def _mention_passes(stories: list[_Story], report: Report) -> None:
    if passing := [story for story in stories if story.source.get("passes") is True]:
        message = f"`passes` is true in {count(len(passing), 'place')}, but it is never proof: every story is checked"
        report.warning(passing[0].source.line, message, "To leave a story out, remove it from the file.")
    for story in stories:
        if (typed := text_of(story.source.get("passes"))) and typed.lower() not in ("true", "false"):
            message = f"{quoted(story.name)} has `passes` set to {quoted(typed)}, but it is still part of the goal"
            report.warning(story.source.line, message, "To leave a story out, remove it from the file.")
