"""The files that a tool call plainly sets out to change. A shell can always hide one, so the proof looks again."""

import os
import re

_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
_PATCH_KEYS = ("command", "cmd", "patchText", "patch", "input")
_EDITING_TOOLS = frozenset({"edit", "multiedit", "write", "notebookedit", "write_file", "replace"})
_SHELL_TOOLS = frozenset({"bash", "shell", "exec_command", "run_shell_command"})
_PATCHING_TOOLS = frozenset({"apply_patch", "patch"})
_PATCH_HEADER = r"\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)"
_COMMAND_CHARS_MAX = 20_000  # shlex reads one character at a time.
_PATHS_MAX = 2000


def edited_paths(tool: str, arguments: object, folder: str) -> list[str]:
    """Absolute paths."""
    tool = tool.lower()
    given = arguments if isinstance(arguments, dict) else {"input": arguments}
    texts = [_as_text(given[key]) for key in _PATCH_KEYS if key in given]
    paths: list[str] = []
    if tool in _EDITING_TOOLS:
        paths += [path for key in _PATH_KEYS if isinstance(path := given.get(key), str)]
    if tool in _PATCHING_TOOLS or (tool in _SHELL_TOOLS and "*** Begin Patch" in "".join(texts)):
        paths += [path for text in texts for path in _patched_by(text)]
    if tool in _SHELL_TOOLS:
        folder = os.path.join(folder, _as_text(given.get("workdir") or given.get("dir_path") or ""))
        paths += [path for text in texts for path in _written_by(text[:_COMMAND_CHARS_MAX])]
    absolute = (os.path.join(folder, os.path.expanduser(path)) for path in paths if path and "\0" not in path)
    return [path for path in dict.fromkeys(absolute) if len(path) < 4096][:_PATHS_MAX]


def _as_text(value: object) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)


def _patched_by(patch: str) -> list[str]:
    """A header begins its line. That is checked afterwards, since an anchor would slow the search down many times."""
    headers = re.finditer(_PATCH_HEADER, patch)
    return [
        header[1].strip()
        for header in headers
        if not patch[patch.rfind("\n", 0, header.start()) + 1 : header.start()].strip()
    ]


def _written_by(script: str) -> list[str]:
    if not re.search(r">|\b(rm|mv|cp|tee|sed|truncate)\b", script):
        return []
    # What follows the line that opens a here-document is data.
    script = re.sub(r"(<<.*)\n[\s\S]*", r"\1", script, count=1).replace("\\\n", " ")
    quoted, operator = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\;&|()<>])++""", r"\d?&?>[>|&]?|<+|[;&|()\n]"
    paths: list[str] = []
    words: list[str] = []
    folder = redirect = ""
    for token in (*re.findall(rf"#.*|{operator}|{quoted}", script), "\n"):
        if token in ";&|()\n":
            if words[:1] == ["cd"] or token == ")":
                folder = os.path.join(folder, words[1]) if len(words) == 2 and token != ")" else "$"
            paths += [os.path.join(folder, path) for path in _changed_by(words)]
            words, redirect = [], ""
        elif re.fullmatch(operator, token):
            redirect = token
        elif not token.startswith("#"):
            word = re.sub(r"""['"\\]""", "", token)
            if not redirect:
                words.append(word)
            elif redirect.endswith((">", "|")):
                paths.append(os.path.join(folder, word))
            redirect = ""
    return [path for path in paths if "$" not in path and "`" not in path]


def _changed_by(words: list[str]) -> list[str]:
    operands = [word for word in words[1:] if not word.startswith("-")]
    match words[:1]:
        case ["rm" | "mv" | "tee" | "truncate"]:
            return operands
        case ["cp"] if "-t" not in words:
            return operands[-1:]
        case ["sed"] if any(re.match(r"-[Ersnz]*i|--in-place", word) for word in words):
            return operands[1:]
    return []
