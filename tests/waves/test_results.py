"""What a wave accepts, keeps and tells its owner, through the real daemon. The agents are scripted."""

import pytest

from tests.waves.support import PASS, Crew, agent, unmet, wave_text

pytestmark = pytest.mark.slow

A1, CHECKS, WORK = agent("A1", "a.txt"), ["grep -q 1 a.txt"], "put a.txt 1"


@pytest.mark.parametrize("report", ["docs/qa-review.md", ".tmp/qa-review.md"])
def test_a_blocked_report_counts_although_an_earlier_round_wrote_it(host, report):
    text = wave_text(A1, agent("A0", report), checks=CHECKS)
    crew = Crew(host, text, A1=WORK, A0=f"put {report} 'Verdict: BLOCKED'; {PASS}")
    view = crew.run(expect=20)
    assert (unmet(view), crew.runs()["A0"]) == (["documentation-and-qa"], 3)
    assert "BLOCKED in its report" in view["tasks"][0]["summary"]


def test_an_earlier_waves_verdict_is_no_contradiction(host):
    text = wave_text(A1, agent("A0", "docs/qa-review.md"), checks=CHECKS)
    assert Crew(host, text, {"docs/qa-review.md": "Verdict: BLOCKED\n"}, A1=WORK, A0=PASS).run()["rounds"] == 2
