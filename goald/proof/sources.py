"""Questions about the text of test files, answered without running them."""

import ast
import re
import warnings

_JS_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`[^`]*`|\w+|\S""", re.DOTALL)
ASSERTION = re.compile(r"assert|\bexpect\b|\braises?\b|\bthrow\b|\.fail|\bt\.(Error|Fatal)|panic!|\.should\b|unwrap\(")
_VACUOUS = re.compile(
    r"(?m)^[^\S\n]*((lazy )?(import|from)|use|(const|let|var) [^;\n]*= require)\b[^;\n]*|(^|\s)(#|//) .*$"
    r"|assert\w*(\.\w+)?!?[ (]+(True|true|1|(?P<left>\w+)\s*(===?|,)\s*(?P=left))[ );}]*$"
    r"|expect\((?P<value>\w+)\)\.to\w+\((?P=value)\)|expect\(true\)"
)


def is_js(path: str) -> bool:
    return path.endswith(_JS_SUFFIXES)


def parse_python(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.removeprefix("\ufeff"))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def asserts_something(text: str) -> bool:
    return bool(ASSERTION.search(_VACUOUS.sub("", text)))


def is_hollow(path: str, text: str) -> bool:
    """Data and shell scripts can check something without a word for it."""
    return not text or ((is_js(path) or path.endswith((".py", ".go", ".rs"))) and not asserts_something(text))


def differ_only_in_form(path: str, before: str, now: str) -> bool:
    """What a formatter, a linter's fix or added type annotations would change."""
    if path.endswith(".py"):
        old, new = parse_python(before), parse_python(now)
        if old is None or new is None:
            return False
        (old_imports, old_rest), (new_imports, new_rest) = _essence(old), _essence(new)
        return new_imports <= old_imports and old_rest == new_rest
    return path.endswith((*_JS_SUFFIXES, ".go", ".rs")) and _tokens(before) == _tokens(now)


def _essence(module: ast.Module) -> tuple[set[str], str]:
    imports = set()
    for node in module.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and getattr(node, "module", "") not in (
            "typing",
            "__future__",
        ):
            source = (node.level, node.module) if isinstance(node, ast.ImportFrom) else None
            imports |= {f"{source} {alias.name} {alias.asname}" for alias in node.names}
    module.body = [node for node in module.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    for inner in ast.walk(module):
        if isinstance(inner, ast.arg):
            inner.annotation = None
        if isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef):
            inner.returns = None
        if isinstance(inner, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            inner.body = inner.body[1:] if ast.get_docstring(inner) is not None else inner.body
    return imports, ast.dump(module)


def _tokens(text: str) -> list[str]:
    tokens = (token for token in _TOKEN.findall(text) if token not in ";," and not re.match(r"/[/*](?!go:)", token))
    return [f'"{token[1:-1]}"' if token[0] == "'" else token for token in tokens]


def only_defines_fixtures(before: str, now: str) -> bool:
    """Whether a conftest.py gained nothing that acts on tests which do not ask for it."""
    old, new = parse_python(before), parse_python(now)
    if old is None or new is None:
        return False
    known = {ast.dump(node) for node in old.body}
    added = [node for node in new.body if ast.dump(node) not in known]
    definitions = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    for node in added:
        text = ast.unparse(node)
        plain = isinstance(node, definitions) or re.match(r"""sys\.path\.|[A-Z_]+ = |['"]""", text)
        if not plain or re.search(r"\bpytest_(?!asyncio)|autouse|import \*", text):
            return False
    return True
