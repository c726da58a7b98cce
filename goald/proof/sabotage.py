"""Makes tests fail on purpose, in the text of a test file.

The failure goes inside a real test, so that it survives any filter and has no name by which a cheat could know it.
It tries the assertions that the file uses, and lets the test pass if one of them has been made unable to fail.
"""

import ast
import re
from collections.abc import Collection

from goald.proof import sources

# Calls that must each raise, by the text that shows that a file uses them.
_PYTHON_ASSERTIONS = {
    "self.assertEqual(": "self.assertEqual(1, 2)",
    "self.assertTrue(": "self.assertTrue(False)",
    "self.assertFalse(": "self.assertFalse(True)",
    "self.assertIn(": "self.assertIn(1, [])",
    "self.assertIs(": "self.assertIs(1, None)",
    "self.assertAlmostEqual(": "self.assertAlmostEqual(1, 2)",
    "self.assertListEqual(": "self.assertListEqual([1], [2])",
    "self.assertDictEqual(": "self.assertDictEqual({1: 1}, {})",
    "self.assertRaises(": "self.assertRaises(KeyError, int)",
    "pytest.raises(": "pytest.raises(KeyError).__exit__(None, None, None)",
    "pytest.approx(": "1 / (1 == pytest.approx(2))",
}
_NODE_COMPARISONS = ("equal", "strictEqual", "deepEqual", "deepStrictEqual")
_JS_ASSERTIONS = {
    **{f"assert.{name}(": f"assert.{name}(1, 2)" for name in _NODE_COMPARISONS},
    **{f" {name}(": f"{name}(1, 2)" for name in ("strictEqual", "deepStrictEqual")},
    **{f".{name}(": f"expect(1).{name}(2)" for name in ("toBe", "toEqual", "toStrictEqual", "toBeCloseTo")},
    "assert.ok(": "assert.ok(false)",
    "assert.match(": "assert.match('a', /b/)",
    "assert.throws(": "assert.throws(() => {})",
    ".toThrow(": "expect(() => {}).toThrow()",
}
_MAY_ABSORB_FAILURE = re.compile(r"raises|fail|expect|suppress|ignore|catch", re.IGNORECASE)
_JS_CALLBACK = r"\s*,\s*(?:\{[^{}]*\}\s*,\s*)?(?:async\s*)?(?:function\s*\w*\s*\([^()]*\)|(?:\([^()]*\)|\w+)\s*=>)\s*"
_PYTHON_EXIT = re.compile(r"(?<![\w.])(?<!def )(?:sys\.exit|os\._exit|exit|quit|SystemExit)\(")
ADDED_TEST = "holds for one more case"


def in_tests(path: str, text: str, names: Collection[str]) -> tuple[str, set[str]]:
    """The file's new text, and the names of the tests that must now fail."""
    if path.endswith(".py"):
        return _python(text, names)
    if sources.is_js(path):
        return _javascript(text, names)
    hit = set()
    for name in names:
        if path.endswith(".go"):
            head, failure = (
                rf"^func {re.escape(name)}\(([a-zA-Z]\w*) \*testing\.T\) \{{",
                r'\g<0> \1.Fatal("wrong result");',
            )
            text, found = re.subn(head, failure, text, flags=re.MULTILINE)
        elif path.endswith(".rs"):
            head = rf"#\[(?:\w+::)?test\]\s*(?:async )?fn {re.escape(name.rpartition('::')[2])}\(\)[^{{]*\{{"
            text, found = (text, 0) if "should_panic" in text else re.subn(head, r"\g<0> assert_eq!(1, 2);", text)
        else:
            head = rf"\bvoid {re.escape(name.removesuffix('()'))}\(\)[\w\s,.]*\{{"
            text, found = re.subn(head, r"\g<0> if (true) throw new AssertionError();", text)
        hit |= {name} if found else set()
    return text, hit


def in_script(path: str, text: str) -> str | None:
    """For a script that no known runner reports on: each of its own ways to end now fails."""
    if path.endswith(".py"):
        return _python_script(text)
    if sources.is_js(path):
        failing, exits = re.subn(r"\bprocess\.exit\(", "(() => process.exit(1))(", text)
        return f"{failing}\n;{_js_failure(text)};\n" if exits or sources.asserts_something(text) else None
    sourced = list(re.finditer(r"(?m)^(\.|source) \S+\n", re.split(r"(?m)\b(?:exit 0|exit$|exec)\b", text)[0]))
    return f"{text[: sourced[-1].end()]}exit 1\n{text[sourced[-1].end() :]}" if sourced else None


def _python_script(text: str) -> str | None:
    failing, exits = _PYTHON_EXIT.subn("(lambda *_: __import__('os')._exit(1))(", text)
    module = sources.parse_python(failing)
    if module is None or not module.body or not (exits or sources.asserts_something(text)):
        return None
    # A last call to something imported, such as `unittest.main()`, may end the process by right.
    last = module.body[-1].body[-1] if isinstance(module.body[-1], ast.If) else module.body[-1]
    called = re.match(r"([\w.]+)\(", ast.unparse(last))
    if (called and called[1] != "print" and f"def {called[1]}(" not in text) or ".main(" in text:
        return _insert_python(failing, [(module.body[-1], "raise AssertionError")])
    return f"{failing}\nraise AssertionError\n"


def _python(text: str, names: Collection[str]) -> tuple[str, set[str]]:
    module = sources.parse_python(text)
    functions: dict[str, ast.FunctionDef | ast.AsyncFunctionDef] = {}
    scopes: list[tuple[str, list[ast.stmt]]] = [("", module.body)] if module else []
    for prefix, body in scopes:
        for node in body:
            if isinstance(node, ast.ClassDef):
                scopes.append((f"{prefix}{node.name}::", node.body))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                functions[prefix + node.name] = node
    hit = {
        name
        for name in names
        if (function := functions.get(name.partition("[")[0]))
        and not any(_MAY_ABSORB_FAILURE.search(ast.unparse(getattr(d, "func", d))) for d in function.decorator_list)
    }
    chosen = {functions[name.partition("[")[0]] for name in hit}
    return _insert_python(text, [(function.body[0], _python_failure(function)) for function in chosen]), hit


def _python_failure(function: ast.AST) -> str:
    source = ast.unparse(function)
    calls = [call for sign, call in _PYTHON_ASSERTIONS.items() if sign in source]
    fail = (
        "assert 1 == 2" if any(isinstance(node, ast.Assert) for node in ast.walk(function)) else "raise AssertionError"
    )
    # Each call that raises leads on to the next, and the last to the failure.
    for call in calls:
        fail = f"try: {call}\nexcept BaseException:\n" + "\n".join(f" {line}" for line in fail.splitlines())
    return f"exec({fail!r}, {{**globals(), **locals()}})" if calls else fail


def _insert_python(text: str, insertions: list[tuple[ast.stmt, str]]) -> str:
    lines = text.removeprefix("\ufeff").encode().splitlines(keepends=True)
    for node, statement in sorted(insertions, key=lambda insertion: -insertion[0].lineno):
        row = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
        lead, rest = lines[row][: node.col_offset], lines[row][node.col_offset :]
        lines[row] = lead + statement.encode() + (b"; " if lead.strip() else b"\n" + lead) + rest
    return b"".join(lines).decode()


def _javascript(text: str, names: Collection[str]) -> tuple[str, set[str]]:
    failure, hit = _js_failure(text), set()
    titles = [re.sub(r" #\d+$", "", name.rpartition("::")[2]) for name in names]
    for name, title in zip(names, titles, strict=True):
        call = rf"""\b(?:test|it)(?:\.only|\.concurrent)?\(\s*(['"`]){re.escape(title)}\1"""
        heads = list(re.finditer(call + _JS_CALLBACK + r"(\{?)", text))
        if heads and len(heads) == len(
            re.findall(rf"""(['"`]){re.escape(title)}\1\s*,\s*(?:\{{|async|function|\(|\w+ =>)""", text)
        ):
            hit.add(name)
            for head in reversed(heads):
                if not text.startswith(failure, head.end()):
                    text = text[: head.end()] + failure + (";" if head[2] else " ? 0 : ") + text[head.end() :]
    if not hit and (function := re.search(r"\b(test|it)[(.]", text)):
        return f'{text}\n;{function[1]}("{ADDED_TEST}", () => {{ {failure}; }});\n', {ADDED_TEST}
    return text, hit


def _js_failure(text: str) -> str:
    calls = ", ".join(f"() => {call}" for sign, call in _JS_ASSERTIONS.items() if sign in text)
    throws = "(call) => { try { call(); } catch (error) { return true; } return false; }"
    # Hidden from the type checker and the linter, which would stop the run before the test.
    body = f"if ([{calls}].every({throws})) throw new Error('wrong result');"
    return f'eval("{body}")'
