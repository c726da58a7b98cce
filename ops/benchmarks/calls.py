"""One goalctl call, as a whole process."""

from ops.benchmarks.harness import command, compare, interleave, memory_mb, report


def run(bench):
    host = bench.host()
    host.repo()
    host.ctl("daemon", "start")
    report("memory of an idle daemon", [memory_mb(host.daemon_pid())], unit="MB", at_most=70)
    host.run("echo fixed >value.txt", goal_id="proved")
    host.ctl("start", "a goal", "--id", "open", "--until", "false")
    report("the same, after two goals", [memory_mb(host.daemon_pid())], unit="MB", at_most=70)
    calls = [("status",), ("status", "open"), ("status", "proved", "--json"), ("note", "open", "--type", "edit", "x")]
    calls += [("log", "proved"), ("diff", "proved"), ("decide",)]
    commands = [command(host, "goalctl", *call) for call in calls]
    bare, *timed = interleave(command(host, "python", "-c", "pass"), *commands)
    for call, samples in zip(calls, timed, strict=True):
        target = 3 if call[0] == "status" else None
        compare(f"goalctl {' '.join(call)}", samples, "python -c pass", bare, at_most=target)
