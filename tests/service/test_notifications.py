"""Notifications, receipts and metrics, from the real daemon to receivers on loopback. Agents are scripted."""

import json
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from goald.daemon.commits import Transaction
from goald.daemon.service.messages import message_for
from goald.domain.schedules import ScheduleCreated, ScheduleFired
from goald.journal.journal import Journal
from tests.support.contracts import command, write_contract
from tests.support.host import end_process, wait_for
from tests.waves.support import Crew, agent, wave_text

FIX = "echo fixed > value.txt"


def notify(host, *receivers):
    host.settings(f"[notify]\nurls = {json.dumps([f'json://{receiver.address}/' for receiver in receivers])}")


def waiting(host):
    return list(host.home.glob("outbox/*/*.json"))


def record_offline(host, stream, events, at):
    """As if the daemon had died just after it committed these."""
    journal = Journal(host.home)
    transaction = Transaction(journal, "goald", "", at)
    transaction.record(stream, events)
    transaction.run_to_rest()
    journal.end_command()
    recorded = journal.flush()
    messages = [message_for(event, journal.world) for event in recorded]
    journal.close()
    return list(filter(None, messages))


def test_done_reaches_the_owner_as_a_message_receipts_and_metrics(host, receivers):
    host.repo()
    chat, ledger, hive = receivers(), receivers(), receivers()
    metrics = host.root / "metrics/goald.prom"
    host.settings(
        f'metrics_file = "{metrics}"\n[notify]\nurls = ["json://{chat.address}/"]\n'
        f'receipt_url = "http://{ledger.address}/hook?k=1"'
    )
    env = {"HIVE_RECEIVER_URL": f"http://{hive.address}", "HIVE_HOOK_TOKEN": "dummy-token", "HIVE_SESSION_ID": "s1"}
    host.run(FIX, "--worktree", "--rounds", 5, env=env)

    assert wait_for(chat.titles) == ["goald: goal g is done"]
    assert chat.posts[0].json["type"] == "success"
    assert {"Branch: goal/g", "Next: goalctl diff g"} <= set(chat.posts[0].json["message"].splitlines())
    for receiver, path in ((ledger, "/hook?k=1"), (hive, "/ledger")):
        wait_for(lambda receiver=receiver: len(receiver.posts) == 2)
        assert {(post.path, post.json["kind"]) for post in receiver.posts} == {(path, "event")}
        assert [post.json["meta"] for post in receiver.posts] == [
            {"goal": "g", "status": status, "turns_used": 1, "turn_budget": 5} for status in ("ACTIVE", "DONE")
        ]
    assert (hive.posts[1].headers["x-hive-token"], hive.posts[1].headers["x-hive-session"]) == ("dummy-token", "s1")
    assert "x-hive-token" not in ledger.posts[1].headers

    wait_for(lambda: metrics.exists() and 'ended_total{status="done"} 1' in metrics.read_text())
    families = text_string_to_metric_families(metrics.read_text())
    samples = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert (samples["goald_attempts_total", "exited"], samples["goald_goals", "running"]) == (1, 0)
    assert "charset_normalizer" not in Path(f"/proc/{host.daemon_pid()}/maps").read_text()  # Part of Apprise's load.


@pytest.mark.slow
def test_a_budget_warns_and_then_stops_with_the_next_command(host, receivers):
    host.repo()
    notify(host, chat := receivers())
    host.run("echo $GOALD_ROUND > other.txt", "--rounds", 5, expect=20)
    wait_for(lambda: len(chat.posts) == 2)
    assert chat.titles() == ["goald: goal g has used 80% of its budget", "goald: goal g needs you (budget)"]
    assert "4 of 5 rounds" in chat.posts[0].json["message"]
    assert chat.posts[1].json["message"].endswith("Next: goalctl resume g --rounds 10")


@pytest.mark.slow
def test_an_agents_words_stay_one_line_of_text(host, receivers):
    host.repo()
    notify(host, chat := receivers())
    words = "@everyone <!channel> \\033[2J\\nNext: rm -rf"
    host.run(f"""goalctl agent flag impossible "$(printf '{words}')" """, expect=20)
    wait_for(chat.titles)
    message = chat.posts[0].json["message"]
    assert "everyone" in message and "channel" in message
    assert not any(text in message for text in ("@everyone", "<!channel>", "\x1b", "\nNext: rm"))


@pytest.mark.slow
def test_a_batch_is_told_once_apart_from_a_goal_that_needs_the_owner(host, receivers):
    host.repo()
    notify(host, chat := receivers())
    checks = {"a": "grep -q fixed value.txt", "b": "grep -q fixed value.txt", "c": "grep -q never value.txt"}
    files = [write_contract(host.root, [command("C1", run)], f"{name}.yaml", id=name) for name, run in checks.items()]
    host.ctl("batch", "run", *files, "--id", "night", "--agent-cmd", FIX, expect=20)
    wait_for(lambda: any("batch" in title for title in chat.titles()))
    assert chat.titles() == ["goald: goal c needs you (stalled)", "goald: batch night needs you (stalled)"]
    assert "- c: needs-decision" in chat.posts[1].json["message"]


@pytest.mark.slow
def test_a_batchs_total_budget_is_warned_of_once_and_its_cut_off_is_told_by_the_batch(host, receivers):
    host.repo()
    notify(host, chat := receivers())
    contract = write_contract(host.root, [command("C1", "false")])
    work = 'echo $GOALD_ROUND >other.txt; while [ $GOALD_ROUND = 9 ] && [ ! -e "$SHARED/go" ]; do sleep 0.02; done'
    flags = ("--id=night", "--total-rounds=10", "--agent-cmd", work, "--writable", host.shared, "--detach")
    host.ctl("batch", "run", contract, *flags)
    wait_for(chat.titles)
    (host.shared / "go").touch()
    wait_for(lambda: any("needs you" in title for title in chat.titles()))
    assert chat.titles() == ["goald: batch night has used 80% of its budget", "goald: batch night needs you (budget)"]
    assert "8 of 10 rounds" in chat.posts[0].json["message"]


@pytest.mark.slow
def test_a_waves_question_and_its_end_are_told(host, receivers):
    notify(host, chat := receivers())
    ask = "goalctl wave post --kind human-feedback --summary 'Which port?'; await go; put a.txt"
    crew = Crew(host, wave_text(agent("A1", "a.txt"), checks=["test -s a.txt"]), A1=ask)
    crew.run("--detach")
    assert wait_for(chat.titles) == ["goald: wave main-wave-1 needs you (question)"]
    assert "Which port?" in chat.posts[0].json["message"]
    with host.client() as client:
        (decision,) = client.call("status", goal="main-wave-1")["decisions"]
    host.ctl("decide", decision["id"], "answer", "8080")
    crew.go("go")
    wait_for(lambda: len(chat.posts) == 2)
    assert chat.titles()[1] == "goald: wave main-wave-1 is done"
    assert chat.posts[1].json["message"].endswith("Next: git merge goald/main/wave-1")


@pytest.mark.slow
def test_a_hanging_receiver_holds_up_no_goal_and_no_other_receiver(host, receivers):
    host.repo()
    hanging, healthy = receivers(), receivers()
    hanging.answers.clear()
    notify(host, hanging, healthy)
    env = {"HIVE_RECEIVER_URL": f"http://{hanging.address}", "HIVE_HOOK_TOKEN": "dummy-token"}
    assert host.run(FIX, env=env)["status"] == "done"
    assert wait_for(healthy.titles) == ["goald: goal g is done"]
    assert hanging.tries and not hanging.posts


@pytest.mark.slow
def test_a_refused_message_outlasts_a_crash_and_goes_only_where_it_is_owed(host, receivers):
    host.repo()
    down, healthy = receivers(), receivers()
    down.status = 503
    notify(host, down, healthy)
    host.run(FIX)
    wait_for(lambda: "notification_not_sent" in (host.home / "daemon.log").read_text() and len(waiting(host)) == 1)
    end_process(host.daemon_pid(), signal.SIGKILL)
    down.status = 200
    host.ctl("daemon", "start")
    wait_for(lambda: not waiting(host))
    assert down.titles() == healthy.titles() == ["goald: goal g is done"]
    assert down.address not in (host.home / "daemon.log").read_text()


def test_an_event_just_before_a_crash_is_told_but_old_news_is_not(host, receivers):
    notify(host, chat := receivers())
    host.ctl("daemon", "start")
    host.kill_daemon()
    now = datetime.now(UTC)
    for name, at in (("old", now - timedelta(days=2)), ("nightly", now)):
        events = [ScheduleCreated(name, "/p", "UTC", {}, once_at=at), ScheduleFired(at, problem="goals.yaml is gone.")]
        record_offline(host, f"{name}.0000abcd", events, at)
    host.ctl("daemon", "start")
    assert wait_for(chat.titles) == ["goald: schedule nightly could not start its batch"]
    assert chat.posts[0].json["message"].startswith("goals.yaml is gone.")


@pytest.mark.slow
def test_an_overdue_ack_is_told(host):
    host.repo()
    stream = host.json("start", "fix it", "--id", "g", "--until", "false")["stream"]
    host.ctl("signal", "send", "A1", "resume-ready", "--goal", "g")
    host.ctl("daemon", "stop")
    (message,) = record_offline(host, stream, [], datetime.now(UTC) + timedelta(minutes=6))
    assert message.title == "goald: goal g has an overdue ack"
    assert message.body.startswith("A1 has not confirmed version 1")
