"""A stand-in for an agent CLI, with no model: it starts hooks and shell commands as Codex does, on a test's orders."""

import json
import subprocess
import sys

for line in sys.stdin:
    order = json.loads(line)
    feed = {"input": order["stdin"]} if "stdin" in order else {"stdin": subprocess.DEVNULL}
    done = subprocess.run(
        ["bash", "-c", order["command"]], capture_output=True, text=True, start_new_session=True, **feed
    )
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
