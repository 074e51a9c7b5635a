import json
import re

import pytest
from markupsafe import escape

from ode.durations import DAY_MS, HOUR_MS
from ode.ingest.messages import MAP, SPAT
from ode.monitor.checks import CHECKS
from ode.simulator.scenario import DEFAULT_START_MS
from tests.support.shared import shared_path
from tests.support.views import MARKUP, analyze, chromium, marked, overflows, recorded, renamed, traffic, watched_page


def report_of(sent, folder, name="capture.jsonl"):
    result = analyze(folder, recorded(sent, folder / name))
    return (folder / "report.html").read_text(), json.loads((folder / "summary.json").read_text()), result.stdout


def test_it_has_the_evidence_for_a_fault(tmp_path):
    sent = traffic(12, "conflict:1", "spat-minimum-data:1", vehicles=1)
    html, summary, _ = report_of(sent, tmp_path)
    (site,) = summary["intersections"]
    assert site["checks"].keys() | summary["vehicles"]["checks"].keys() == CHECKS.keys()
    failed = {name for name, check in site["checks"].items() if check["verdict"] == "failed"}
    assert failed == {"SignalStateConflict", "SpatMinimumData"}
    assert site["checks"]["YellowDuration"]["reason"].startswith("Needs the SPaTs of one whole yellow")
    assert next(each for each in sent if each.type is SPAT).data.hex().upper() in html
    assert re.search(r"timing\.nextTime.*120 of 120", html)
    for words in (
        "not certification",
        "radio loss",
        "Gaps between SPaTs",
        "Signal phases",
        *map(escape, (check.title for check in CHECKS.values())),
    ):
        assert words in html
    assert not re.search(r'(src|href)="(?!#|data:)', html)


@pytest.mark.parametrize("jump_ms", [-HOUR_MS, 3 * DAY_MS])
def test_a_fault_is_kept_although_the_checks_start_afresh(jump_ms, tmp_path):
    sent = traffic(5, "conflict:1") + traffic(5, start_ms=DEFAULT_START_MS + jump_ms)
    _, summary, _ = report_of(sent, tmp_path)
    assert summary["intersections"][0]["checks"]["SignalStateConflict"]["verdict"] in ("failed", "recovered")


@pytest.mark.parametrize(("later_maps", "verdict"), [(False, "failed"), (True, "recovered")])
def test_a_fault_has_ended_only_if_later_messages_show_that(later_maps, verdict, tmp_path):
    faulty_map = next(each for each in traffic(1, "map-minimum-data:1") if each.type is MAP)
    later = [each for each in traffic(40, start_ms=DEFAULT_START_MS + 1000) if later_maps or each.type is SPAT]
    _, summary, _ = report_of([faulty_map, *later], tmp_path)
    assert summary["intersections"][0]["checks"]["MapMinimumData"]["verdict"] == verdict


def test_a_region_with_no_map_passes_no_check_of_maps(tmp_path):
    _, summary, _ = report_of(traffic(12, "reference-alignment:1"), tmp_path)
    spats_only, maps_only = summary["intersections"]
    assert spats_only["checks"]["IntersectionReferenceAlignment"]["verdict"] == "failed"
    assert spats_only["checks"]["MapMinimumData"]["verdict"] == "untested"
    assert maps_only["checks"]["MapMinimumData"]["verdict"] == "passed"


def test_bsm_counters_get_a_verdict_of_their_own(tmp_path):
    for faults, vehicles, verdict in (((), 0, "untested"), ((), 2, "passed"), (("bsm-count:1",), 2, "failed")):
        _, summary, _ = report_of(traffic(5, *faults, vehicles=vehicles), tmp_path)
        assert summary["vehicles"]["checks"]["BsmMessageCountProgression"]["verdict"] == verdict


def test_outside_names_stay_text(tmp_path):
    html, _, printed = report_of(renamed(traffic(2), MARKUP + "\x1b[2J", 7), tmp_path, "<script>.jsonl")
    assert "<img" not in html and html.count("<script>") == 1
    assert escape(MARKUP) in html
    assert "\x1b" not in printed and "\\x1b[2J" in printed


def test_one_message_is_enough_for_a_report(tmp_path):
    for kind, words in ((MAP, 'data-lane="16"'), (SPAT, "No MAP has been heard")):
        html, _, _ = report_of([next(each for each in traffic(1) if each.type is kind)], tmp_path)
        assert words in html


def test_real_maps_are_drawn(tmp_path):
    for path in shared_path("captures/mmitss/map").iterdir():
        assert analyze(tmp_path, path).exit_code == 0
        html = (tmp_path / "report.html").read_text()
        assert html.count("data-lane=") >= 18 and "data-link=" in html


@pytest.mark.system
def test_twelve_reports_of_five_busy_minutes_would_fit_in_the_5_mb_allowed_for_an_hour(tmp_path):
    html, _, _ = report_of(traffic(300, "conflict:1", "spat-minimum-data:1", vehicles=20), tmp_path)
    assert html.count('class="passage') > 50
    assert 12 * len(html.encode()) < 5_000_000


@pytest.mark.system
def test_it_works_offline_in_a_browser(tmp_path):
    report_of(renamed(traffic(12, "conflict:1", vehicles=1), MARKUP, 7), tmp_path)
    with chromium() as browser, watched_page(browser, offline=True, viewport={"width": 380, "height": 800}) as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator(".site h2").inner_text() == MARKUP
        assert not overflows(page)
        assert marked(page, "data-lane") >= {"2", "7"}
        page.locator(".finding > button").nth(1).click()
        assert "10" in marked(page, "data-lane") and "2" not in marked(page, "data-lane")
        assert page.pdf().startswith(b"%PDF")
