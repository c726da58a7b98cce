"""A page as one HTML file, with no script and nothing to fetch."""

import re
from pathlib import Path

import jinja2
from markupsafe import Markup

from goald.projections.report import blocks, charts
from goald.projections.report.pages import Page
from goald.text import encodable, inert

FILE_LINES_OPEN_MAX = 400


def to_html(page: Page) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(doc=blocks, charts=charts, files_of=_files_of, kind_of=lambda it: type(it).__name__)
    return encodable(environment.get_template("report.html").render(page=page))


def _shown(value: object) -> object:
    if isinstance(value, float):
        return round(value, 1)
    return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _files_of(patch: str) -> list[tuple[str, list[str], bool]]:
    """For each file: its name, its lines, and whether it is short enough to show at once."""
    files = []
    for text in filter(None, re.split(r"(?m)^(?=diff --git )", patch.replace("\r\n", "\n"))):
        head, hunk, rest = text.rstrip("\n").partition("\n@@")
        first, *about = head.split("\n")
        kept = [line for line in about if not line.startswith(("index ", "--- ", "+++ "))]
        lines = kept + ((hunk + rest).split("\n")[1:] if hunk else [])
        name = first.rpartition(" b/")[2] if first.startswith("diff --git ") else first
        files.append((name, lines, len(lines) <= FILE_LINES_OPEN_MAX))
    return files
