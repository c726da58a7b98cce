"""Appends records to the report that goald reads after a check."""

from __future__ import annotations

import json
import os
import sys

_write, _encode = os.write, json.JSONEncoder().encode  # Tests mock these.


class Report:
    """Takes the report's path out of the environment, so that a runner which a test starts reports nothing."""

    def __init__(self, runner: str) -> None:
        self.runner = runner
        self.path = os.environ.pop("GOALD_REPORT")
        self.descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self.add()

    def add(self, **record: object) -> None:
        _write(self.descriptor, (_encode({"runner": self.runner, **record}) + "\n").encode())

    def close(self) -> None:
        self.add(search_path=[os.path.abspath(entry) for entry in sys.path])
        os.close(self.descriptor)
        os.environ["GOALD_REPORT"] = self.path


def is_wanted() -> bool:
    return "GOALD_REPORT" in os.environ


def origin_of(error: BaseException | None) -> str:
    """The innermost file outside the runner that the error came through."""
    origin, traceback = "", error.__traceback__ if error else None
    while traceback is not None:
        file = traceback.tb_frame.f_code.co_filename
        if not any(runner in file for runner in ("/_pytest/", "/pluggy/", "/unittest/", "/goald_unittest.py")):
            origin = file
        traceback = traceback.tb_next
    return origin or (origin_of(error.__context__) if error else "")
