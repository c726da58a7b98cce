"""Turns a command, and the words that say what it should give, into a check."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from goald.contracts import shell_words
from goald.domain.contract import RUNS_MAX, CommandCheck, HostCheck

SPAN = r"§(\d+)§"  # Stands for a span in backticks or quotes, so that its words are not read as prose.
ARROW = r"(?:→|⇒|-->|->|=>)"
NEGATIVE = r"\b(?:no|not|never|none|nothing|zero|fail\w*|errors?|reject\w*|refus\w*|gone|removed|red|empty)\b|n't"
_FILLER = r"(?:(?:and it|it|should|must|shall|will|still|all|both|now|also|each|continues? to|to) )*"
_CLEANLY = (
    r"successfully|cleanly|clean|green|locally|again|(?:with|and) exit(?:s| code| status)? 0"
    r"|(?:with (?:no|zero|0)|without(?: any)?) (?:\w+ )?(?:errors?|failures?)|after (?:all|the) [\w ]{1,30}"
)
PASSES = (
    rf"{_FILLER}(?:pass(?:es|ed|ing)?|succeeds?|success(?:ful)?|(?:is |are |stays? |be )?(?:green|clean|passing)|ok"
    rf"|(?:runs?|completes?|builds?|compiles?|finishes|exits?) (?:{_CLEANLY})|(?:the )?tests pass(?:ed|ing)?"
    rf"|(?:reports? |has |shows? )?(?:no|zero|0) (?:errors|failures|failed))(?:,? (?:{_CLEANLY})){{0,3}}"
)
EXITS = (
    rf"{_FILLER}(?:exits?|returns?)(?: with)?(?: an?)?(?: exit)?(?: code| status)?(?: is| of)?[ :=]+(\d{{1,3}}|zero)"
)
_PRINTS = rf"{_FILLER}(?:prints?|outputs?|shows?|reports?|(?:output|stdout) (?:contains|includes|is))"
_NOTHING = r"(?:(?:return|find|print|show|give|ha|i)s? )?(?:nothing|empty|(?:no|zero|0) (?:matches|results|output))"
_MARK = rf"(?:{ARROW}|[—\u2013-]|\(?expect(?:ed|s)?\b(?: result| output)?:?) ?"
_TALLY = rf"(?:{_PRINTS} )?(?:all )?(\d+)(?:/\1)? (?:tests? )?pass(?:ed|ing)?(?:, 0 failed)?"
_HTTP_STATUS = r"(?:returns? |responds with )?(?:HTTP |status )?([1-5]\d\d)(?: (?:OK|Created|No Content|Not Found))?"
_KINDS_OF_OUTPUT = r"usage|help|output|results?|version|json|it|them|correctly|properly|something|changes|errors?"
_IN_A_ROW = r",? \(?(?:(?:across|over|in|on|for) )?(\d\d?)(?:x| (?:consecutive )?(?:times|runs))(?: in a row)?\)?$"
_NO_COMPLAINTS = r"(?:\w+ )?(?:no|zero|0|without) (?:new )?(?:warnings?|issues?|problems?|errors?|failures?)\b"
_TALLY_ON_STDERR = r"\b(?:npm|pnpm|yarn|npx|bun|jest|unittest)\b"


class Found(NamedTuple):
    checks: tuple[HostCheck, ...] = ()
    is_whole: bool = False  # The checks prove all that the sentence says.


def whole(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.IGNORECASE)


def has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))


def expecting(command: str, result: str, spans: list[str], *, is_evidence: bool) -> Found:
    """`spans` holds the text for each SPAN in `result`."""
    repeated = re.search(_IN_A_ROW, result, re.IGNORECASE)
    if not repeated or not 1 <= (runs := int(repeated[1])) <= RUNS_MAX or has(_PRINTS, result):
        return _expecting_once(command, result, spans, is_evidence)
    checks, is_whole = _expecting_once(command, result[: repeated.start()], spans, is_evidence)
    return Found(tuple(replace(check, runs=runs) for check in checks), is_whole)


def _expecting_once(command: str, result: str, spans: list[str], is_evidence: bool) -> Found:
    mark = re.match(_MARK, result, re.IGNORECASE)
    result = result[mark.end() :] if mark else result
    if result.count(")") > result.count("(") or whole(r"\(.*\)", result):
        result = result.strip("()")
    if check := _exactly(command, result, spans, bool(mark)):
        return Found((check,), True)
    opening = re.match(rf"(?:{PASSES}|{EXITS})\b", result, re.IGNORECASE)
    if opening and (check := _status(command, opening[0])):
        rest = _exactly(command, re.sub(r"^,? ?(?:and )?", "", result[opening.end() :]), spans, False)
        return Found((replace(rest, exit=check.exit),), True) if rest and rest.exit == 0 else Found((check,))
    should_succeed = (mark or has(rf"^{_PRINTS}\b", result)) and not has(rf"{NEGATIVE}|exit|usage", result)
    is_clean = has(rf"^{_NO_COMPLAINTS}", result) and shell_words.is_runner(command)
    return Found((CommandCheck(command),)) if is_clean or (should_succeed and is_evidence) else Found()


def unexplained(command: str, claim: str) -> Found:
    """A command with no result beside it should succeed, unless it is a search that the claim wants to find nothing."""
    if shell_words.is_search(command) and not command.startswith("!") and has(NEGATIVE, claim):
        return Found()
    return Found((CommandCheck(command),), shell_words.is_search(command) or not shell_words.only_observes(command))


def _exactly(command: str, result: str, spans: list[str], is_marked: bool) -> CommandCheck | None:
    is_search = shell_words.is_search(command)
    if whole(_NOTHING, result) or (is_search and is_marked and result == "0"):
        if command.startswith("!"):
            return CommandCheck(command)
        return CommandCheck(command, exit=1) if is_search else CommandCheck(command, stdout_regex=r"\A\s*\Z")
    is_plain_curl = shell_words.programs(command) == ["curl"] and not has(r" (-[a-z]*[ow]|--[ow]|>)", command)
    if is_plain_curl and (status := whole(_HTTP_STATUS, result)):
        # Alone, curl prints no status, and exits 0 for a 500.
        return CommandCheck(f"{command} -s -o /dev/null -w '%{{http_code}}'", stdout_regex=f"^{status[1]}$")
    if tally := whole(_TALLY, result):
        run = f"{command} 2>&1" if has(_TALLY_ON_STDERR, command) and "2>&1" not in command else command
        total = tally[1]
        return CommandCheck(run, stdout_regex=rf"\b{total} (?:tests? )?pass|\bpass {total}\b|^Ran {total} test")
    # A script that is said to give OK may well exit 0 after printing FAIL.
    is_printed = is_marked and result.isupper() and result.isalpha() and not shell_words.is_runner(command)
    return (None if is_printed else _status(command, result)) or _output(command, result, spans, is_marked)


def _status(command: str, result: str) -> CommandCheck | None:
    if whole(PASSES, result):
        return CommandCheck(command)
    if not (exits := whole(EXITS, result)):
        return None
    code = 0 if exits[1].lower() == "zero" else int(exits[1])
    may_be_output = not has("exit|code|status", result) and (code or shell_words.only_observes(command))
    return None if may_be_output or code > 255 else CommandCheck(command, exit=code)


def _output(command: str, result: str, spans: list[str], is_marked: bool) -> CommandCheck | None:
    says_so = rf"{_PRINTS}|contains|includes|lists" if is_marked else _PRINTS
    printed = whole(rf"((?:{says_so})(?: exactly)?:? )?(?:{SPAN}|([^\s§]+))", result)
    if not printed or not (printed[1] or is_marked):
        return None
    text = spans[int(printed[2])] if printed[2] else printed[3]
    shows = bool(printed[1]) or shell_words.only_observes(command)
    if re.fullmatch(r"-?\d+(?:\.\d+)?", text):
        number = rf"(?<![\w.-]){re.escape(text)}(?!\.?\w)"
        return CommandCheck(command, stdout_regex=number if shows or text != "0" else None)
    is_literal = printed[2] or text.isupper() or "=" in text or (shows and not whole(_KINDS_OF_OUTPUT, text))
    return CommandCheck(command, stdout_contains=text) if text and is_literal else None
