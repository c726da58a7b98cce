"""Stands between a check and `go test` or a test program of cargo's, and reports each test's outcome."""

import json
import mmap
import os
import re
import subprocess
import sys

REPORT = os.environ.pop("GOALD_REPORT", "")  # So that a runner which a test starts reports nothing.
OUTCOMES = {"run": "unrun", "pass": "passed", "ok": "passed", "skip": "skipped", "ignored": "skipped"}


def add(runner: str, **record: str) -> None:
    with open(REPORT, "a") as report:
        report.write(json.dumps({"runner": runner, **record}) + "\n")


def go_test(go: str, arguments: list[str]) -> int:
    if any(re.fullmatch(r"--?(c|n|h|help|list|bench|fuzz)(=.*)?", word) for word in arguments):
        return subprocess.call([go, "test", *arguments])
    add("go test")
    raw, verbose = "-json" in arguments, any(re.fullmatch(r"--?v(=true)?", word) for word in arguments)
    held: dict[tuple[str, str], str] = {}
    with subprocess.Popen([go, "test", "-json", *arguments], stdout=subprocess.PIPE) as process:
        for line in process.stdout or ():
            event = json.loads(line) if line.startswith(b'{"') else {"Output": line.decode(errors="replace")}
            action, package, test = event.get("Action"), event.get("Package", ""), event.get("Test", "")
            if action in ("run", "pass", "fail", "skip") and (test or action != "pass"):
                outcome = OUTCOMES.get(action, "failed") if test or action == "fail" else "loaded"
                add("go test", file=package, name=test, outcome=outcome)
            if "no tests to run" in event.get("Output", "") and not test:
                add("go test", file=package, name="", outcome="loaded")
            # -json implies -v. Without -v, go shows only the output of tests that fail.
            shown = line.decode(errors="replace") if raw else event.get("Output", "")
            if test and not raw and not verbose:
                held[package, test] = held.get((package, test), "") + ("" if shown.startswith("=== ") else shown)
                shown = held.pop((package, test)) if action == "fail" else ""
            elif not raw and not verbose and action == "fail":  # A panic or timeout leaves its test without an end.
                shown = "".join(text for (owner, _), text in held.items() if owner == package)
            if action in ("pass", "skip"):
                held.pop((package, test), None)
            sys.stdout.write("" if shown == "PASS\n" and not verbose else shown)
    return process.returncode


def cargo_test(program: str, arguments: list[str]) -> int:
    with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        standard = "/deps/" in program and content.find(b"RUST_TEST_NOCAPTURE") >= 0  # Else its harness is its own.
    if not standard or any(word.startswith(("--list", "--logfile", "--bench")) for word in arguments):
        return subprocess.call([program, *arguments])
    target = f"{os.environ.get('CARGO_PKG_NAME', '')}/{os.path.basename(program).rpartition('-')[0]}"
    listed = subprocess.run([program, *arguments, "--list"], capture_output=True, text=True, check=False).stdout
    names = re.findall(r"^(.+): test$", listed, re.MULTILINE)
    for name in names or [""]:
        add("cargo test", file=target, name=name, outcome="unrun" if name else "loaded")
    log = f"{REPORT}.{os.getpid()}"
    open(log, "w").close()
    code = subprocess.call([program, "--logfile", log, *arguments])
    with open(log, errors="replace") as lines:
        for word, name in re.findall(r"^(ok|failed|ignored)\b.*?(\S+)$", lines.read(), re.MULTILINE):
            if name in names:
                add("cargo test", file=target, name=name, outcome=OUTCOMES.get(word, "failed"))
    return code


def cargo(program: str, arguments: list[str]) -> int:
    if "--no-run" in arguments or "--doc" in arguments:
        return subprocess.call([program, *arguments])
    add("cargo test")
    runner = json.dumps([sys.executable, "-IS", __file__, "cargo-test"])
    place = arguments.index("test") + 1
    arguments[place:place] = ("--config", f"target.'cfg(all())'.runner={runner}")
    return subprocess.call([program, *arguments], env={**os.environ, "GOALD_REPORT": REPORT})


def main(role: str, program: str, *given: str) -> int:
    arguments = list(given)
    if REPORT and role == "go" and arguments[:1] == ["test"]:
        return go_test(program, arguments[1:])
    if REPORT and role == "cargo" and [word for word in arguments if word[:1] not in "+-"][:1] == ["test"]:
        return cargo(program, arguments)
    if REPORT and role == "cargo-test":
        return cargo_test(program, arguments)
    return subprocess.call([program, *arguments])


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.exit(status if status >= 0 else 128 - status)
