import json

import pytest

from tests.support.views import analyze, recorded, traffic


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return recorded(traffic(12), tmp_path_factory.mktemp("in") / "healthy.jsonl")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return recorded(traffic(12, "conflict:1", "slow-clock:1"), tmp_path_factory.mktemp("in") / "faulty.jsonl")


def summary(out):
    return json.loads((out / "summary.json").read_text())


def verdicts(out):
    return {name: check["verdict"] for name, check in summary(out)["intersections"][0]["checks"].items()}


def test_the_summary_accounts_for_every_line(healthy, tmp_path):
    path = tmp_path / "capture.jsonl"
    path.write_text(healthy.read_text() + "{broken\n")
    result = analyze(tmp_path, path)
    found = summary(tmp_path)
    assert (result.exit_code, found["received"], found["published"], found["rejected"]) == (0, 133, 132, 1)
    assert {"BSM": 0, "MAP": 12, "SPAT": 120, "TIM": 0}.items() <= found["messages"].items()
    assert found["reasons"] == {"malformed-record": 1}
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["127.1.0.1", "132", "132", "0"] in rows
    assert [str(path), "1", "0", "1", "1", "malformed-record"] in rows
    assert "line 133" in result.stdout


def test_findings_set_the_exit_status_only_when_asked(healthy, faulty, tmp_path):
    assert analyze(tmp_path, healthy, "--fail-on-findings").exit_code == 0
    assert analyze(tmp_path, faulty).exit_code == 0
    result = analyze(tmp_path, faulty, "--fail-on-findings")
    assert result.exit_code == 3
    assert "FAIL critical  Conflicting movements" in result.stdout
    assert analyze(tmp_path, tmp_path / "absent", "--fail-on-findings").exit_code == 1


def test_the_parameters_of_config_are_used_and_named(faulty, tmp_path):
    analyze(tmp_path, faulty)
    assert verdicts(tmp_path)["SpatTimestampDelta"] == "failed"
    (config := tmp_path / "lenient.toml").write_text('"spat.timestamp.delta.maxDeltaMilliseconds" = 1000\n')
    analyze(tmp_path, faulty, "--config", config)
    assert verdicts(tmp_path)["SpatTimestampDelta"] == "passed"
    assert "lenient.toml" in (tmp_path / "report.html").read_text()


def test_bare_hex_rules_out_the_checks_of_time_and_says_why(tmp_path):
    (path := tmp_path / "bare.txt").write_text("".join(f"{each.data.hex()}\n" for each in traffic(12, "spat-rate:1")))
    result = analyze(tmp_path, path)
    assert "The input has no receive times. That rules out:" in result.stdout
    checks = summary(tmp_path)["intersections"][0]["checks"]
    assert checks["SpatBroadcastRate"] == {
        "verdict": "untested",
        "ruledOut": True,
        "reason": "The input has no receive times.",
    }
    assert checks["SignalStateConflict"]["verdict"] == "passed"
    assert "a second</strong>" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("content", "cause"), [(b"", "the file is empty"), (b"hello\n", "no hex message")])
def test_a_file_with_no_message_says_so(content, cause, healthy, tmp_path):
    (path := tmp_path / "notes.txt").write_bytes(content)
    alone = analyze(tmp_path, path)
    assert alone.exit_code == 1
    assert "no J2735 message was found" in alone.stderr and cause in alone.stderr
    assert "No J2735 message was found" in (tmp_path / "report.html").read_text()
    among = analyze(tmp_path, healthy, path)
    assert among.exit_code == 0
    assert any("notes.txt" in line and cause in line for line in among.stdout.splitlines())


def test_a_second_run_removes_its_own_stale_files_and_nothing_else(healthy, faulty, tmp_path, monkeypatch):
    (tmp_path / "topics" / "mine").mkdir(parents=True)
    (tmp_path / "topics" / "topic.Mine.jsonl").write_text("mine")
    monkeypatch.setenv("ODE_NAMESPACE", "before.")
    analyze(tmp_path, faulty, "--topics", "all")
    assert (tmp_path / "topics" / "before.topic.ProcessedSpat.jsonl").read_text().count("\n") == 120
    monkeypatch.delenv("ODE_NAMESPACE")
    analyze(tmp_path, healthy)
    written = {f"{topic}.jsonl" for topic in summary(tmp_path)["topics"]}
    assert {path.name for path in (tmp_path / "topics").iterdir()} == {"mine", "topic.Mine.jsonl", *written}
    assert "topic.ProcessedSpat.jsonl" not in written


def test_an_input_is_never_overwritten(healthy, tmp_path):
    analyze(tmp_path, healthy, "--topics", "all")
    path = tmp_path / "topics" / "topic.OdeRawEncodedSPATJson.jsonl"
    before = path.read_bytes()
    result = analyze(tmp_path, path)
    assert (result.exit_code, path.read_bytes()) == (1, before)
    assert "choose another --out" in result.stderr
