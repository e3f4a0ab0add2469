"""The commands, as typed."""

import gzip
import json
import re
import shutil
import subprocess
import sys

import pytest

from spanmill.analysis.free_sql import run_sql
from spanmill.console.ingestion import ingest_files
from spanmill.console.output import money
from spanmill.pipeline.batch import Signal
from spanmill.pipeline.errors import UserError
from spanmill.pipeline.otlp.encode import to_json
from support.shared import ROOT
from support.sidecar import Daemon, InProcess, default_config, spanmill
from support.telemetry import batch_of, log, request, span
from support.workload import EMAIL_PREFIX, TOTALS, Workload


@pytest.fixture
def saved(tmp_path):
    workload = Workload(traces=5, failure_rate=1)
    (folder := tmp_path / "saved").mkdir()
    for number, body in enumerate(workload.requests(20)):
        (folder / f"{number}.pb").write_bytes(body)
    (folder / "notes.txt").write_text("not telemetry")
    return folder, workload


@pytest.mark.parametrize("running", [True, False], ids=["daemon up", "daemon down"])
def test_ingest_sql_traces_and_show(tmp_path, saved, running):
    folder, workload = saved
    daemon = Daemon(tmp_path / ("a folder with a name too long for the path of a socket" * 2))
    if running:
        daemon.start()
    try:
        ingested = daemon.cli("ingest", "saved", cwd=tmp_path)
        totals = daemon.cli("sql", TOTALS, "--json").stdout
        newest, *_ = json.loads(daemon.cli("traces", "--errors", "--json").stdout)
        tree = daemon.cli("show", newest["trace_id"][:8]).stdout
        second = daemon.cli("run", check=False) if running else None
    finally:
        if running:
            daemon.kill()

    assert f"{len(workload.spans)} spans" in ingested.stdout
    assert f"skipped: {folder / 'notes.txt'}" in ingested.stderr
    assert json.loads(totals) == workload.totals
    for expected in ("invoke_agent helper", "FAILED", "error: timed out", "<email:", "← requested from #2", "$0."):
        assert expected in tree
    assert EMAIL_PREFIX not in tree
    assert second is None or (second.returncode, "already running" in second.stderr) == (1, True)


def ingest(sidecar, *paths):
    return list(sidecar.call(ingest_files, list(paths)))[-1]


def test_saved_json_reads_the_same_however_it_was_saved(sidecar, tmp_path):
    def text(trace, **options):
        requests = [json.loads(to_json(batch_of(span("Grüße 日本", trace=trace)), Signal.traces)) for _ in range(2)]
        return "".join(json.dumps(each, ensure_ascii=False, **options) + "\n" for each in requests)

    forms = {
        "lines.jsonl": text(1).encode(),
        "pretty.json": text(2, indent=2).encode(),
        "windows.JSON": text(3, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
        "powershell.json": text(4, indent=4).encode("utf-16"),
        "blank lines.jsonl": ("\n" + text(5).replace("\n", "\n\n").rstrip()).encode(),
        "packed.jsonl.gz": gzip.compress(text(6).encode()),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "unnamed.pb").write_bytes(request(log("a log")).SerializeToString())
    report = ingest(sidecar, *(tmp_path / name for name in [*forms, "unnamed.pb"]))

    assert (report.spans, report.logs, report.errors) == (12, 1, [])
    assert sidecar.value("SELECT countIf(name = 'Grüße 日本'), uniqExact(trace_id) FROM spans") == (12, 6)


def test_a_bad_file_or_line_is_named_and_costs_only_itself(sidecar, tmp_path):
    lines = [to_json(batch_of(span(trace=trace)), Signal.traces) for trace in (1, 2, 3)]
    (folder := tmp_path / "saved").mkdir()
    (folder / "a.jsonl").write_bytes(b"\n".join([lines[0], lines[1][:-30], lines[2]]))
    (folder / "b.pb").write_bytes(request(span()).SerializeToString()[:-4])
    (folder / "c.json").write_text('{"settings": true}')
    report = ingest(sidecar, folder)

    assert [error.split(": ")[0] for error in report.errors] == [f"{folder}/a.jsonl:2", f"{folder}/b.pb"]
    assert [note.split(": ")[0] for note in report.skipped] == [f"{folder}/c.json"]
    assert sidecar.value("SELECT count() FROM spans") == 2
    with pytest.raises(UserError, match="does not exist"):
        ingest(sidecar, folder / "missing")


def test_the_file_exporters_lines_ingest_to_the_same_totals(tmp_path, saved):
    folder, workload = saved
    with_file = default_config().replace(
        "exporters:\n", f"exporters:\n  debug:\n  file: {{path: {tmp_path}/out.jsonl}}\n"
    )
    with InProcess(tmp_path / "first", with_file.replace("[clickhouse]", "[file, debug]")) as sidecar:
        ingest(sidecar, folder)
    with InProcess(tmp_path / "second") as sidecar:
        ingest(sidecar, tmp_path / "out.jsonl")
        assert sidecar.rows(TOTALS) == [workload.totals]
    assert EMAIL_PREFIX not in (tmp_path / "out.jsonl").read_text()


def test_sql_cannot_change_anything(sidecar, tmp_path):
    sidecar.send(span())
    sidecar.flush()
    for query in (
        "DROP TABLE stored_records",
        "INSERT INTO stored_records (name) VALUES ('x')",
        "SELECT 1; TRUNCATE TABLE stored_records",
        "ALTER TABLE stored_records DELETE WHERE 1",
        "SELECT 1 SETTINGS readonly = 0",
        f"SELECT 1 INTO/**/OUTFILE '{tmp_path}/written'",
        f"INSERT INTO FUNCTION file('{tmp_path}/written', CSV) SELECT 1",
    ):
        with pytest.raises(UserError):
            sidecar.ask(run_sql, query, "JSONEachRow")

    assert not (tmp_path / "written").exists()
    answer = sidecar.ask(
        run_sql, "SELECT count() AS n, 'INTO OUTFILE {x}%' AS s, 9007199254740993 AS big FROM spans;", "JSONEachRow"
    )
    assert json.loads(answer) == {"n": 1, "s": "INTO OUTFILE {x}%", "big": 2**53 + 1}


def test_stored_text_cannot_steer_the_terminal(daemon):
    daemon.send(span("\x1b[2J[bold]name", trace=0xABCDEF << 100, error="\x1b]0;title\x07"))
    daemon.flush()
    tree = daemon.cli("show", f"{0xABCDEF << 100:032x}").stdout
    assert "\x1b" not in tree
    assert "[bold]name" in tree


@pytest.mark.parametrize(
    ("usd", "shown"), [(1234.5, "$1,234.50"), (0.25, "$0.2500"), (2e-5, "$0.000020"), (0, "$0.00"), (-12.5, "-$12.50")]
)
def test_money_keeps_the_digits_that_matter(usd, shown):
    assert money(usd) == shown


def test_help_imports_nothing_heavy():
    imported = spanmill("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert not re.findall(r"\| +(numpy|pyarrow|pydantic|grpc|aiohttp|structlog)$", imported, re.MULTILINE)


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    def run(*command, **options):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info", "tests")
    shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "copy"]):
        run("git", "-C", "source", *step)
    uv = [sys.executable, "-m", "uv"]
    run(*uv, "venv", "--python", sys.executable, "elsewhere")
    # Installing from a git URL builds the wheel and installs that, with only the dependencies that it declares.
    run(*uv, "pip", "install", "--python", "elsewhere", "-c", ROOT / "constraints.txt", f"git+file://{tmp_path}/source")
    shutil.rmtree(tmp_path / "source")

    tour = run("elsewhere/bin/spanmill", "demo", "--data-dir", "data", stdin=subprocess.DEVNULL)
    for expected in (
        "issue_refund",
        "FAILED",
        "<card:",
        "$0.0",
        "← retried_by",
        "← value_propagated",
        "OTEL_EXPORTER_OTLP",
    ):
        assert expected in tour
    assert "@example.com" not in tour
