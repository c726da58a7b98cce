"""The HTML report, in a real browser."""

import pytest

from tests.operator.browser import CHROMIUM, browser
from tests.operator.night import run_hostile

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")]


@pytest.fixture
def tab(tmp_path):
    with browser(tmp_path / "browser") as opened:
        yield opened


def open_report(tab, host, tmp_path, *arguments):
    page = tmp_path / "report.html"
    host.ctl("report", *arguments, "--html", page)
    tab.open(page)
    assert tab.requests() == [page.as_uri()]


def texts(tab, selector):
    return tab.ask(f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)")


def test_a_goals_page_has_its_charts_and_its_diff(tab, night, tmp_path):
    open_report(tab, night, tmp_path, "parse-minutes")
    assert texts(tab, "h2") == ["First run and last", "Rounds", "Proved", "Diff", "Not checked"]
    assert texts(tab, ".rounds .cell-good") == ["C1, round 2: pass", "C1, round 3: pass", "C2, round 3: pass"]
    assert len(texts(tab, ".timeline rect.work")) == 3
    assert "+Minutes are parsed.\n" in texts(tab, ".patch .good")
    assert str(night.root) not in tab.ask("document.documentElement.outerHTML")


def test_a_batchs_page_leads_with_failures_in_light_and_dark_and_fits_a_phone(tab, night, tmp_path):
    open_report(tab, night, tmp_path, "nightly")
    assert texts(tab, "h2")[:3] == ["Needs you", "Failed or unverified", "Proved"]
    for scheme, is_light in (("light", True), ("dark", False)):
        tab.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        ground, ink = (
            tab.ask(f"+getComputedStyle(document.body).{p}.match(/\\d+/)") for p in ("backgroundColor", "color")
        )
        assert (ground > 200 and ink < 60) if is_light else (ground < 60 and ink > 200)
    tab.call("Emulation.setDeviceMetricsOverride", width=375, height=700, deviceScaleFactor=1, mobile=False)
    tab.ask("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert tab.ask("document.documentElement.scrollWidth") <= 375


def test_hostile_text_makes_no_element(tab, host, tmp_path):
    run_hostile(host)
    open_report(tab, host, tmp_path, "g")
    assert tab.ask("document.title") == "g: goald report"
    assert texts(tab, "script, img, b, main a") == []
    shown = tab.ask("document.body.textContent")
    assert shown.count("<img src=x onerror=alert(1)>") >= 4 and "<b>copy`|.md" in shown
    assert not {"\x1b", "\u202e"} & set(shown)
