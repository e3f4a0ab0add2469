"""The short cuts that keep reading quick change no result."""

import pytest

from spanmill.analysis.run import open_run
from spanmill.analysis.run_lookup import views_of
from spanmill.analysis.runs import list_runs
from spanmill.analysis.usage import report_usage
from spanmill.console.control import serving
from support.genai import agent, chat
from support.sidecar import InProcess, default_config, spanmill
from support.telemetry import log, span

INSIDE = {"start": 1, "end": 9}
UNTOUCHED, SAME_ID, SAME_USAGE, WITH_TOTAL, WITH_LOG, MIXED = 1, 12, 13, 4, 5, 6


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A trace for each way in which the store corrects calls."""
    logged = {"session.id": "s1", "duration_ms": 9, "model": "gemini-2.5-pro", "input_token_count": 500}
    logged |= {"event.name": "gemini_cli.api_response", "output_token_count": 50, "cached_content_token_count": 128}
    traced = {"gen_ai.operation.name": "chat", "session.id": "s1", "gen_ai.usage.input_tokens": 500}
    releases = {
        "first": [
            chat((100, 10), "a", trace=UNTOUCHED),
            chat((200, 20), "b", trace=2, parent=9),
            chat((300, 30), trace=3, parent=9),
            agent(tokens=(400, 40), trace=WITH_TOTAL, id=1, end=100),
            span("chat", traced, trace=WITH_LOG),
            span("chat", {"gen_ai.operation.name": "chat"}, trace=MIXED, id=1),
            span("embed", {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 7}, trace=MIXED, id=2),
            span("tool", {"gen_ai.operation.name": "execute_tool", "error.type": "Timeout"}, trace=MIXED, id=3),
        ],
        "second": [
            chat((200, 20), "b", trace=SAME_ID, parent=9, **INSIDE),
            chat((300, 30), trace=SAME_USAGE, **INSIDE),
            chat((390, 40), trace=WITH_TOTAL, parent=1),
        ],
        "gemini-cli": [log(attributes=logged, time=10)],
    }
    with InProcess(tmp_path_factory.mktemp("reads"), default_config("grace: 0")) as sidecar, serving(sidecar):
        for scope, records in releases.items():
            sidecar.send(*records, scope=scope)
            sidecar.flush()
        yield sidecar


@pytest.mark.parametrize(
    ("trace", "tokens"),
    [(UNTOUCHED, [(100, 10)]), (SAME_ID, []), (SAME_USAGE, []), (WITH_TOTAL, [(390, 40)]), (WITH_LOG, [(500, 50)])],
)
def test_a_run_has_the_rows_of_the_public_views(stored, trace, tokens):
    run = open_run(stored.store, f"{trace:032x}")
    assert [(call["input_tokens"], call["output_tokens"]) for call in run.calls] == tokens
    assert run.calls == stored.rows("SELECT * FROM calls WHERE trace_id = {id:String}", id=run.trace_id)
    assert views_of(stored.store, [run.trace_id]).calls.startswith("plain_") == (trace == UNTOUCHED)


def test_a_run_has_the_totals_of_the_public_view(stored):
    runs = stored.rows("SELECT * FROM traces")
    assert [open_run(stored.store, run["trace_id"]).summary for run in runs] == runs
    (mixed,) = (run for run in runs if run["trace_id"] == f"{MIXED:032x}")
    assert [mixed[name] for name in ("model_calls", "tool_calls", "failed_calls", "calls_without_cost")] == [1, 1, 1, 2]


def test_so_has_a_list(stored):
    assert stored.ask(list_runs) == stored.rows("SELECT * FROM traces ORDER BY start_time DESC, trace_id")


@pytest.mark.parametrize(("by", "column"), [("model", "coalesce(response_model, request_model)"), ("user", "user_id")])
def test_usage_has_the_sums_of_the_public_view(stored, by, column):
    groups = stored.ask(report_usage, by)["groups"]
    sums = stored.rows(
        f"SELECT {column} AS key, count() AS calls, sum(input_tokens) AS tokens "
        "FROM calls WHERE kind != 'tool' GROUP BY key"
    )
    assert {group["key"]: (group["calls"], group["input_tokens"]) for group in groups} == {
        row["key"]: (row["calls"], row["tokens"]) for row in sums
    }
    assert sum(group["input_tokens"] for group in groups) == 100 + 200 + 300 + 390 + 500 + 7


@pytest.mark.parametrize("command", [("show", f"{UNTOUCHED:032x}"), ("traces",), ("usage", "--since", "2020-01-01")])
def test_a_command_leaves_the_heavy_imports_to_the_daemon(stored, command):
    done = spanmill(*command, "--data-dir", stored.data_dir, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pyarrow", "clickhouse_connect"}
