"""The pre-tool hook."""

import pytest

from goald_adapters.hooks.edits import edited_paths
from tests.sessions.support import CONTRACT, hook, start_contract
from tests.support.repos import git

PATCH = (
    "*** Begin Patch\n*** Update File: a\n*** Move to: b c\n+*** Add File: quoted\n*** Delete File: /d\r\n*** End Patch"
)


@pytest.mark.parametrize(
    ("tool", "arguments", "paths"),
    [
        ("Edit", {"file_path": "/x/a"}, ["/x/a"]),
        ("NotebookEdit", {"notebook_path": "a"}, ["/w/a"]),
        ("replace", {"file_path": "a"}, ["/w/a"]),
        ("write", {"filePath": "a", "content": PATCH}, ["/w/a"]),
        ("Read", {"file_path": "a"}, []),
        ("Write", None, []),
        ("apply_patch", {"command": PATCH}, ["/w/a", "/w/b c", "/d"]),
        ("apply_patch", {"patchText": PATCH}, ["/w/a", "/w/b c", "/d"]),
        ("Bash", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}, ["/w/a", "/w/b c", "/d"]),
        ("Bash", {"command": "echo x >>'a b' 2>&1 && cd s; sed -i s/a/b/ c | tee d"}, ["/w/a b", "/w/s/c", "/w/s/d"]),
        ("Bash", {"command": "cp a b; rm -rf c\nmv d e"}, ["/w/b", "/w/c", "/w/d", "/w/e"]),
        ("run_shell_command", {"command": "rm a", "dir_path": "s"}, ["/w/s/a"]),
        ("Bash", {"command": "cat a; echo 'x > a' <a; sed s/x/y/ a; git checkout a # rm a"}, []),
        ("Bash", {"command": "cat >b <<EOF\nrm a\nEOF"}, ["/w/b"]),
        ("Bash", {"command": "cd $(mktemp -d) && rm a"}, []),
    ],
)
def test_the_paths_that_a_call_edits(tool, arguments, paths):
    assert edited_paths(tool, arguments, "/w") == paths


def refusal(host, path, harness="claude", **fields):
    answer = hook(host, "pre-tool", harness=harness, tool_name="Write", tool_input={"file_path": path}, **fields)
    if harness == "gemini":
        return answer["decision"] == "deny" and answer["reason"]
    answer = answer.get("hookSpecificOutput", {})
    return answer.get("permissionDecision") == "deny" and answer["permissionDecisionReason"]


def test_protected_paths_and_the_contract_are_refused_however_they_are_named(host):
    start_contract(host)
    (host.project / "alias").symlink_to("golden")
    git(host.project, "worktree", "add", "-q", host.root / "linked")
    for path in ("golden/new.txt", "src/../golden/out.txt", "alias/out.txt", host.root / "linked/golden/out.txt"):
        assert "is protected" in refusal(host, path)
    assert "is protected" in refusal(host, "../golden/out.txt", "gemini", cwd=host.project / "src")
    assert "locked contract" in refusal(host, "goal.yaml", "codex")
    assert "own state" in refusal(host, host.home / "log/x.jsonl")
    assert not any(refusal(host, path) for path in ("value.txt", "golden.txt", host.root / "golden/out.txt"))


def test_it_lets_the_agent_put_a_file_back_or_create_one_that_a_check_names(host):
    start_contract(host, CONTRACT.replace("path: README", "path: golden/new.txt"))
    assert not refusal(host, "golden/new.txt")
    (host.project / "golden/out.txt").write_text("changed unseen\n")
    assert "golden/out.txt" in hook(host, "stop")["reason"]
    assert not refusal(host, "golden/out.txt")
