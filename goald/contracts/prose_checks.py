"""Finds the checks that a sentence states. What is found will be run, so only plain statements count."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from goald.contracts import shell_words
from goald.contracts.repository import Role
from goald.domain.contract import CommandCheck, FileCheck, HostCheck

_SENTENCE_CHARS_MAX = 2000
_WORDS_CHARS_MAX = 400
_SPAN = re.compile(r"``(.+?)``|`([^`]+)`|(?<!\w)[\"“]([^\"“”`]+)[\"”](?!\w)|(?<!\w)'([^'`]+)'(?!\w)")
_AT = r"§(\d+)§"  # Stands for a span in backticks or quotes, so that its words are not read as prose.
_ARROW = r"(?:→|⇒|-->?|->|=>)"
_FILLER = r"(?:(?:should|must|shall|will|still|all|both|now|also|each|continues? to|to) )*"
_CLEANLY = (
    r"successfully|cleanly|clean|green|locally|again"
    r"|(?:with (?:no|zero|0)|without(?: any)?) (?:\w+ )?(?:errors?|failures?)"
    r"|(?:with|and) exit(?:s| code| status)? 0|after (?:all|the) [\w ]{1,30}"
)
_PASSES = (
    rf"{_FILLER}(?:pass(?:es|ed|ing)?|succeeds?|success(?:ful)?|(?:is |are |stays? |be )?(?:green|clean|passing)|ok"
    rf"|(?:runs?|completes?|builds?|compiles?|finishes|exits?) (?:{_CLEANLY})|(?:all )?(?:the )?tests pass(?:ed|ing)?"
    rf"|(?:reports? |has |shows? )?(?:no|zero|0) (?:errors|failures|failed))(?:,? (?:{_CLEANLY}))*"
)
_EXITS = rf"{_FILLER}(?:exits?|returns?)(?: with)?(?: an?)?(?: exit)?(?: code| status)?[ :=]+(\d{{1,3}}|zero)"
_PRINTS = rf"{_FILLER}(?:prints?|outputs?|shows?|reports?|(?:output|stdout) (?:contains|includes|is))"
_NOTHING = r"(?:(?:return|find|print|show|give|ha|i)s? )?(?:nothing|empty|(?:no|zero|0) (?:matches|results|output))"
_LEAD = r"(?:(?:e\.g\.|run|running|execute|verify|ensure|confirm|check|make sure|that|the|command|both|and|then):? )*"
_PROVED_BY = (
    r"(?:[:(—\u2013]| -|,? (?:as )?(?:verified|proven|proved|checked|shown|confirmed) (?:by|with|via)(?: running)?)"
)
_CONDITION = (
    r"\b(?:if|when|unless|until|before|except|either|or|instead|without the|on (?:macos|windows|ios|android|ci))\b"
)
_NEGATIVE = (
    r"\b(?:no|not|never|none|nothing|zero|fail\w*|errors?|non-?zero|reject\w*|refus\w*|gone|removed|red|empty)\b|n't"
)
_ABOUT_TEXT = r"\b(?:document\w*|mention\w*|readme|examples?|adds?|includes?|contains?|lists?|says?|shows?|script is)\b"
_GATES: dict[Role, str] = {
    "types": r"type[ -]?check(?:s|ing|er)?|types",
    "lint": r"lint(?:s|ing|er)?",
    "test": r"(?:unit )?tests?(?: suite)?",
    "build": r"build",
}
_GATE = rf"(?:(?:all|the|existing|full) )*(?:{'|'.join(_GATES.values())})"
_PRINT_TO_STDERR = r"\b(?:npm|pnpm|yarn|npx|bun|jest|unittest)\b"


class Found(NamedTuple):
    checks: tuple[HostCheck, ...] = ()
    is_whole: bool = False  # The checks prove all that the sentence says.


def _whole(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.IGNORECASE)


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))


def checks_in(sentence: str, commands: Mapping[Role, list[str]], *, is_evidence: bool) -> Found:
    """`commands` are the repository's own. With `is_evidence`, the sentence stands where commands are asked for."""
    if len(sentence) > _SENTENCE_CHARS_MAX or "§" in sentence:
        return Found()
    reader = _Reader(_with_backticks(sentence.strip(), is_evidence), commands, is_evidence)
    if len(reader.words) > _WORDS_CHARS_MAX or _has(_CONDITION, reader.words):
        return Found()
    clauses = re.split(r"(?<!§)(?:,? and|[;,.]) (?=§)", reader.words)
    found = [reader.clause(clause) for clause in clauses]
    if not found[0].checks and len(clauses) > 1 and _has(f"{_NEGATIVE}|{_ABOUT_TEXT}", clauses[0]):
        return Found()
    return Found(tuple(check for one in found for check in one.checks), all(one.is_whole for one in found))


def _with_backticks(sentence: str, is_evidence: bool) -> str:
    """Marks a command that was typed as bare words."""
    if "`" in sentence or len(sentence) > _WORDS_CHARS_MAX:
        return sentence
    ending = rf" ?{_ARROW} .*| (?:{_PASSES}|{_EXITS})\.?" + ("|" if is_evidence else "")
    parts = _whole(rf"{_LEAD}(?:\$ )?(?P<command>.+?)(?P<result>{ending})", sentence)
    if parts and shell_words.reads_as_command(command := re.sub(r"(?<=\w)\.$", "", parts["command"])):
        return f"`{command}`{parts['result']}"
    return sentence


class _Reader:
    def __init__(self, sentence: str, commands: Mapping[Role, list[str]], is_evidence: bool) -> None:
        self._commands = commands
        self._is_evidence = is_evidence
        self._spans: list[re.Match[str]] = []
        self.words = " ".join(_SPAN.sub(self._hide, sentence).replace("**", "").split()).rstrip(".!; ")

    def _hide(self, span: re.Match[str]) -> str:
        self._spans.append(span)
        return f"§{len(self._spans) - 1}§"

    def _span(self, number: str) -> str:
        span = self._spans[int(number)]
        return span[span.lastindex or 0].strip()

    def clause(self, words: str) -> Found:
        if gates := _whole(rf"{_LEAD}({_GATE}(?:(?:,? and |, | ?[/&+] ?){_GATE})*) {_PASSES}", words):
            roles = [role for role, name in _GATES.items() if _has(rf"\b(?:{name})\b", gates[1])]
            checks = tuple(CommandCheck(self._commands[role][0]) for role in roles if role in self._commands)
            return Found(checks, len(checks) == len(roles))
        if found := self._file(words):
            return found
        for spans in re.finditer(r"§\d+§(?:(?:,? and|,) §\d+§)*", words):
            found = self._commands_at(words[: spans.start()], re.findall(_AT, spans[0]), words[spans.end() :])
            if found.checks:
                return found
        return Found()

    def _file(self, words: str) -> Found | None:
        where = r"(?: (?:at|in) the (?:\w+ )?root)?"
        parts = _whole(
            rf"(?:the )?(?:file |directory |folder )?(?:{_AT}|(\S+))(?: file)? exists{where}( and .*| with .*)?", words
        )
        if not parts:
            return None
        path = self._span(parts[1]) if parts[1] else parts[2]
        is_path = (
            re.fullmatch(r"(?![/~])(?:[\w.@-]+/)*(?:[\w@-][\w.@-]*\.[a-z]{1,5}|[\w.-]+/)", path) and ".." not in path
        )
        return Found((FileCheck(path),), not parts[3]) if is_path else Found()

    def _commands_at(self, claim: str, numbers: list[str], result: str) -> Found:
        result = re.sub(
            r"^ ?(?:command )?[):,]? ?|(?<!\()\)$" if "(" in claim else r"^ ?(?:command )?[:,]? ?", "", result
        )
        is_bare = bool(_whole(_LEAD, claim))
        label = _whole(rf"(.*?) ?{_PROVED_BY} ?{_LEAD}", claim)
        says_pass = _has(rf"\b(?:{_PASSES}) ?(?:{_PROVED_BY}|with|via|using|under) ?$", claim)
        if not is_bare and (not (label or says_pass) or (_has(rf"{_ABOUT_TEXT}|\bfails?\b", claim) and not result)):
            return Found()
        if not result and not says_pass and not self._is_evidence:
            return Found()
        checks: list[HostCheck] = []
        is_whole = is_bare or self._is_evidence or bool(_whole(rf"(?:{_GATE}|script) {_PASSES}\W*(?:\w+ )?", claim))
        for number in numbers:
            command = self._span(number).removeprefix("$ ")
            in_backticks = self._spans[int(number)][0].startswith("`")
            is_announced = in_backticks and is_bare and (self._is_evidence or _has(r"\bexit", result))
            is_command = shell_words.is_known(command) or (is_announced and shell_words.is_plausible(command))
            if not in_backticks:
                is_command = shell_words.reads_as_command(command)
            if not is_command or not shell_words.is_safe_to_repeat(command):
                return Found()
            found = self._expecting(command, result) if result else _unexplained(command, claim)
            checks += found.checks
            is_whole &= found.is_whole
        return Found(tuple(checks), is_whole)

    def _expecting(self, command: str, result: str) -> Found:
        """The check for a command and the words that say what it should give."""
        marked = re.match(
            rf"(?:{_ARROW}|[—\u2013-]|\(?expect(?:ed|s)?\b(?: result| output)?:?) ?", result, re.IGNORECASE
        )
        result = result[marked.end() :] if marked else result
        if result.count(")") > result.count("(") or _whole(r"\(.*\)", result):
            result = result.strip("()")
        if check := self._exactly(command, result, bool(marked)):
            return Found((check,), True)
        opening = re.match(rf"(?:{_PASSES}|{_EXITS})\b", result, re.IGNORECASE)
        if opening and (check := self._exactly(command, opening[0], False)):
            rest = self._exactly(command, re.sub(r"^,? ?(?:and )?", "", result[opening.end() :]), False)
            if rest and rest.exit == 0:
                return Found((CommandCheck(rest.run, check.exit, rest.stdout_contains, rest.stdout_regex),), True)
            return Found((check,))
        should_succeed = (marked or _has(rf"^{_PRINTS}\b", result)) and not _has(rf"{_NEGATIVE}|exit|usage", result)
        return Found((CommandCheck(command),)) if should_succeed and self._is_evidence else Found()

    def _exactly(self, command: str, result: str, is_marked: bool) -> CommandCheck | None:
        program = shell_words.programs(command)[-1]
        is_search = _has(r"grep$|^rg$", program) or command.startswith("git grep")
        if _whole(_NOTHING, result) or (is_search and is_marked and result == "0"):
            if command.startswith("!"):
                return CommandCheck(command)
            return CommandCheck(command, exit=1) if is_search else CommandCheck(command, stdout_regex=r"\A\s*\Z")
        status = _whole(r"(?:returns? |responds with )?(?:HTTP |status )?([1-5]\d\d)(?: [A-Za-z ]{2,21})?", result)
        is_plain_curl = shell_words.programs(command) == ["curl"] and not _has(r" (-[a-z]*[ow]|--[ow]|>)", command)
        if status and is_plain_curl:  # Alone, curl prints no status, and exits 0 for a 500.
            return CommandCheck(f"{command} -s -o /dev/null -w '%{{http_code}}'", stdout_regex=f"^{status[1]}$")
        if _whole(_PASSES, result):
            return CommandCheck(command)
        if exits := _whole(_EXITS, result):
            code = 0 if exits[1].lower() == "zero" else int(exits[1])
            may_be_output = not _has("exit|code|status", result) and (code or shell_words.only_observes(command))
            return None if may_be_output or code > 255 else CommandCheck(command, exit=code)
        if passed := _whole(
            rf"(?:{_PRINTS} )?(?:all )?(\d+)(?:/\1)? (?:tests? )?pass(?:ed|ing)?(?:, 0 failed)?", result
        ):
            run = f"{command} 2>&1" if _has(_PRINT_TO_STDERR, command) and "2>&1" not in command else command
            total = passed[1]
            return CommandCheck(run, stdout_regex=rf"\b{total} (?:tests? )?pass|\bpass {total}\b|^Ran {total} test")
        printed = _whole(rf"({_PRINTS}(?: exactly)?:? )?(?:{_AT}|([^\s§]+))", result)
        if printed and (printed[1] or is_marked):
            text = self._span(printed[2]) if printed[2] else printed[3]
            if re.fullmatch(r"-?\d+(?:\.\d+)?", text):
                is_status = text == "0" and not printed[1] and not shell_words.only_observes(command)
                number = rf"(?<![\w.-]){re.escape(text)}(?!\.?\w)"
                return CommandCheck(command, stdout_regex=None if is_status else number)
            if text and (printed[2] or re.fullmatch(r"[A-Z][A-Z_]+|\w+=\w+", text)):
                return CommandCheck(command, stdout_contains=text)
        return None


def _unexplained(command: str, claim: str) -> Found:
    """A command with no result beside it should succeed, unless it is a search that the claim wants to find nothing."""
    is_search = any(_has(r"grep$|^rg$", program) for program in shell_words.programs(command)) or "git grep" in command
    if is_search and not command.startswith(("!", "test ", "[ ")) and _has(_NEGATIVE, claim):
        return Found()
    return Found((CommandCheck(command),), is_search or not shell_words.only_observes(command))
