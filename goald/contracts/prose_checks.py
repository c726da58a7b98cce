"""Finds the checks that a sentence states. What is found will be run, so only plain statements count."""

import re
from collections.abc import Mapping

from goald.contracts import shell_words
from goald.contracts.prose_results import (
    ARROW,
    EXITS,
    NEGATIVE,
    PASSES,
    SPAN,
    Found,
    expecting,
    has,
    unexplained,
    whole,
)
from goald.contracts.repository import Role
from goald.domain.contract import CommandCheck, FileCheck

_SENTENCE_CHARS_MAX = 2000
_WORDS_CHARS_MAX = 400
_SPANS_MAX = 10
_QUOTED = re.compile(r"``(.+?)``|`([^`]+)`|(?<!\w)[\"“]([^\"“”`]+)[\"”](?!\w)|(?<!\w)'([^'`]+)'(?!\w)")
_LEAD = r"(?:(?:e\.g\.|run|running|execute|verify|ensure|confirm|check|make sure|that|the|command|both|and|then):? )*"
_PROVED_BY = (
    rf"(?:[:(—\u2013]| -| {ARROW}|,? (?:as )?(?:verified|proven|proved|checked|shown|confirmed) (?:by|with|via))"
)
_CONDITION = r"\b(?:if|when|unless|until|before|except|either|or|instead|without the|on (?:macos|windows|ios|ci))\b"
_ABOUT_TEXT = r"\b(?:document\w*|mention\w*|readme|examples?|adds?|includes?|contains?|lists?|says?|script is)\b"
_GATES: dict[Role, str] = {
    "types": r"type[ -]?check(?:s|ing|er)?|types",
    "lint": r"lint(?:s|ing|er)?",
    "test": r"(?:unit )?tests?(?: suite)?",
    "build": r"build",
}
_GATE = rf"(?:(?:all|the|existing|full) )*(?:{'|'.join(_GATES.values())})"
_GATES_LISTED = rf"{_GATE}(?:(?:,? and |, | ?[/&+] ?){_GATE}){{0,4}}"
_FILE_EXISTS = (
    rf"(?:the )?(?:file |directory |folder )?(?:{SPAN}|(\S+))(?: file)? exists"
    r"(?: (?:at|in) the (?:\w+ )?root)?( and .*| with .*)?"
)
_PLAIN_PATH = r"(?![/~]|.*\.\.)(?:[\w.@-]+/)*(?:[\w@-][\w.@-]*\.[a-z]{1,5}|[\w.-]+/)"


def checks_in(sentence: str, commands: Mapping[Role, list[str]], *, is_evidence: bool) -> Found:
    """`commands` are the repository's own. With `is_evidence`, the sentence stands where commands are asked for."""
    if len(sentence) > _SENTENCE_CHARS_MAX or "§" in sentence:
        return Found()
    reader = _Reader(_with_backticks(sentence.strip(), is_evidence), commands, is_evidence)
    if len(reader.words) > _WORDS_CHARS_MAX or len(reader.spans) > _SPANS_MAX or has(_CONDITION, reader.words):
        return Found()
    clauses = re.split(r"(?<!§)(?:,? and|[;,.]) (?=§)|(?<!§) \+ ", reader.words)
    found = [reader.clause(clause) for clause in clauses]
    if not found[0].checks and len(clauses) > 1 and has(f"{NEGATIVE}|{_ABOUT_TEXT}", clauses[0]):
        return Found()
    return Found(tuple(check for one in found for check in one.checks), all(one.is_whole for one in found))


def _with_backticks(sentence: str, is_evidence: bool) -> str:
    """Marks a command that was typed as bare words."""
    if "`" in sentence or len(sentence) > _WORDS_CHARS_MAX:
        return sentence
    ending = rf" ?{ARROW} .*| (?:{PASSES}|{EXITS})\.?" + ("|" if is_evidence else "")
    parts = whole(rf"(?>{_LEAD})(?:\$ )?(?P<command>.+?)(?P<result>{ending})", sentence)
    if parts and shell_words.reads_as_command(command := re.sub(r"(?<=\w)\.$", "", parts["command"])):
        return f"`{command}`{parts['result']}"
    return sentence


class _Reader:
    def __init__(self, sentence: str, commands: Mapping[Role, list[str]], is_evidence: bool) -> None:
        self._commands = commands
        self._is_evidence = is_evidence
        self._in_backticks: list[bool] = []
        self.spans: list[str] = []
        self.words = " ".join(_QUOTED.sub(self._hide, sentence).replace("**", "").split()).rstrip(".!; ")

    def _hide(self, span: re.Match[str]) -> str:
        self.spans.append(span[span.lastindex or 0].strip())
        self._in_backticks.append(span[0].startswith("`"))
        return f"§{len(self.spans) - 1}§"

    def clause(self, words: str) -> Found:
        if gates := whole(rf"{_LEAD}({_GATES_LISTED}) {PASSES}( \([^§]*\)|, including [^§]*)?", words):
            roles = [role for role, name in _GATES.items() if has(rf"\b(?:{name})\b", gates[1])]
            checks = tuple(CommandCheck(self._commands[role][0]) for role in roles if role in self._commands)
            return Found(checks, len(checks) == len(roles) and not gates[2])
        for row in re.finditer(r"§\d+§(?:(?:,? and|,| \+| then) §\d+§)*", words):
            claim = words[: row.start()]
            result = re.sub(r"^ ?(?:command )?[):,]? ?", "", words[row.end() :])
            found = [self._command(claim, int(number), result) for number in re.findall(SPAN, row[0])]
            if all(one.checks for one in found):
                return Found(tuple(one.checks[0] for one in found), all(one.is_whole for one in found))
        if parts := whole(_FILE_EXISTS, words):
            path = self.spans[int(parts[1])] if parts[1] else parts[2]
            if re.fullmatch(_PLAIN_PATH, path):
                return Found((FileCheck(path),), not parts[3])
            if self._is_evidence and re.fullmatch(r"~?(/[\w.@-]+)+/?", path):  # A `file` check stays in the project.
                return Found((CommandCheck(f"test -e {path}"),), not parts[3])
        return Found()

    def _command(self, claim: str, number: int, result: str) -> Found:
        """The check for one span, given the words before it and after it."""
        command = self.spans[number].removeprefix("$ ")
        is_bare = bool(whole(_LEAD, claim))
        if not self._in_backticks[number]:
            is_command = shell_words.reads_as_command(command)
        elif is_bare and (self._is_evidence or has(r"\bexit", result)):
            is_command = shell_words.is_plausible(command)
        else:
            is_command = shell_words.is_known(command)
        if not is_command or not shell_words.is_safe_to_repeat(command):
            return Found()
        says_pass = has(rf"\b(?:{PASSES}) ?(?:{_PROVED_BY}|with|via|using|under) ?$", claim)
        if not (is_bare or says_pass or has(rf"{_PROVED_BY} ?{_LEAD}$", claim)):
            return Found()
        only_checks = shell_words.is_search(command) or shell_words.programs(command)[0] in ("test", "[")
        if result:
            found = expecting(command, result, self.spans, is_evidence=self._is_evidence)
        elif has(r"\bfails?\b", claim) or (has(_ABOUT_TEXT, claim) and not (only_checks and self._is_evidence)):
            return Found()
        elif says_pass or self._is_evidence or (is_bare and (only_checks or shell_words.is_runner(command))):
            found = unexplained(command, claim)
        else:
            return Found()
        proves_claim = is_bare or self._is_evidence or whole(rf"(?:{_GATE}|script) {PASSES}\W*(?:\w+ )?", claim)
        return Found(found.checks, found.is_whole and bool(proves_claim))
