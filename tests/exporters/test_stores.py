"""Both stores, embedded and behind servers."""

import contextlib
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pymongo
import pytest

from spanmill.analysis.run import open_run
from spanmill.analysis.store import Store
from spanmill.analysis.trace_document import trace_document
from spanmill.exporters.clickhouse.connection import connect, encoded
from spanmill.exporters.clickhouse.settings import ClickHouseSettings
from spanmill.migrations import clickhouse, mongodb
from spanmill.pipeline.errors import UserError
from spanmill.pipeline.vocabulary import Kind
from support.servers import ClickHouseFront
from support.sidecar import InProcess
from support.telemetry import attributes_of, log, span

TRACE = f"{1:032x}"
QUESTION = {"role": "user", "parts": [{"type": "text", "content": "Where is my parcel? " * 20}]}
ANSWER = {"role": "assistant", "parts": [{"type": "text", "content": "On its way."}]}


def chat(messages, **more):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
        "gen_ai.input.messages": json.dumps(messages),
    }
    return span("chat", attributes | more.pop("attributes", {}), **more)


@pytest.fixture(params=["embedded", "servers"])
def any_stores(request, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANMILL_SAMPLE_PERCENT", "100")
    if request.param == "servers":
        request.getfixturevalue("external_stores")
    with InProcess(tmp_path, "production" if request.param == "servers" else "default") as running:
        yield running


def test_what_came_in_can_be_read_back(any_stores):
    odd = {
        "text": "naïve \0 'quoted' 日本",
        "empty": "",
        "none": None,
        "int": 2**62 + 1,
        "double": 0.1,
        "whole double": 3.0,
        "bool": False,
        "bytes": b"\xff\x00",
        "nested": {"a.b": [1, 2.5, {"c": None}], "a": {"b": b"\x80"}},
        "large": "x" * 5000,
        "huge": "é" * 9_000_000,
    }
    sent = chat([QUESTION, ANSWER], attributes=odd, id=5, events=[("note", {"n": 1, "long": "y" * 300})])
    sent.links.add(
        trace_id=bytes([7] * 16), span_id=bytes([8] * 8), attributes=span(attributes={"why": "retry"}).attributes
    )
    any_stores.send(sent)
    any_stores.send(log("plain text " * 50, {"k": 1}, trace=1, span=5, severity_number=17))
    any_stores.flush()

    batch = open_run(any_stores.store, TRACE).batch
    stored = attributes_of(batch)[0]
    assert {key: stored[key] for key in odd} == odd
    assert isinstance(stored["whole double"], float)
    assert stored["gen_ai.input.messages"] == json.dumps([QUESTION, ANSWER])
    (shown,) = any_stores.ask(trace_document, TRACE)["spans"]
    assert shown["events"][0]["attributes"] == {"n": 1, "long": "y" * 300}
    assert shown["links"] == [{"trace_id": "07" * 16, "span_id": "08" * 8, "attributes": {"why": "retry"}}]
    assert any_stores.value("SELECT severity, body, span_id FROM logs") == ("ERROR", "plain text " * 50, f"{5:016x}")
    in_map = any_stores.value("SELECT attributes FROM spans")
    assert in_map["int"] == str(2**62 + 1)
    assert not {"large", "gen_ai.input.messages"} & in_map.keys()


def test_a_resent_conversation_is_stored_once_for_each_trace(any_stores):
    for trace in (1, 2):
        any_stores.send(chat([QUESTION], trace=trace), chat([QUESTION, ANSWER, QUESTION], trace=trace, start=20))
    any_stores.flush()

    for trace in (1, 2):
        stored = any_stores.ask(Store.payloads, f"{trace:032x}").values()
        assert sorted(map(json.loads, stored), key=str) == [ANSWER, QUESTION]
    in_clickhouse = any_stores.value("SELECT count() FROM stored_payloads")
    assert in_clickhouse == (4 if any_stores.store.mongodb is None else 0)


@pytest.mark.parametrize("count", [119, 128, 300])
def test_any_number_of_distinct_names_is_stored(sidecar, count):
    names = [f"step {number:03}" for number in range(count)]
    sidecar.send(*(span(name, id=number) for number, name in enumerate(names, 1)))
    sidecar.flush()
    batch = open_run(sidecar.store, TRACE).batch
    assert sorted(batch.texts.strings_of(batch.records["name"])) == names


@pytest.mark.parametrize("compress", ["lz4", "zstd", "none"])
def test_a_server_reads_each_compression(tmp_path, external_stores, compress):
    endpoint = external_stores["SPANMILL_CLICKHOUSE_URL"]
    with contextlib.closing(connect(ClickHouseSettings(endpoint=endpoint), tmp_path)) as client:
        settings = ClickHouseSettings(endpoint=endpoint, compress=compress)
        rows = pa.table({"received": [int(time.time())], "text": ["é\n" * 500]})
        client.raw_insert("stored_payloads", rows.column_names, encoded(rows, settings), fmt="Arrow")
        assert client.query("SELECT text FROM stored_payloads").result_rows == [("é\n" * 500,)]


def test_unknown_is_null(sidecar):
    sidecar.send(span("chat", {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}))
    sidecar.flush()

    assert sidecar.value("SELECT input_tokens, cost_usd, response_model FROM calls") == (None, None, None)
    assert sidecar.value("SELECT model_calls, input_tokens, cost_usd, user_id FROM traces") == (1, None, None, None)


def test_one_call_in_two_traces_counts_once(sidecar):
    same = {"gen_ai.response.id": "resp-1"}
    sidecar.send(
        chat([], attributes=same, trace=1, start=0, end=100), chat([], attributes=same, trace=2, start=1, end=99)
    )
    sidecar.send(chat([], attributes=same, trace=3, start=5000))  # A cached answer, given again later.
    sidecar.flush()

    totals = sidecar.rows("SELECT model_calls FROM traces ORDER BY trace_id")
    assert [row["model_calls"] for row in totals] == [1, 0, 1]
    assert sidecar.value("SELECT sum(input_tokens) FROM calls") == 200


def test_two_sidecars_parts_merge_into_one_trace(tmp_path, external_stores, monkeypatch):
    monkeypatch.setenv("SPANMILL_PII_KEY", "a key that both sidecars share, long enough")
    both_got = chat([], id=3, parent=1, start=40)
    for name, spans in (
        ("a", [span("root", id=1, end=100), both_got]),
        ("b", [chat([], parent=1, error="no"), both_got]),
    ):
        with InProcess(tmp_path / name) as sidecar:
            sidecar.send(*spans)
            sidecar.flush()
            merged = sidecar.value("SELECT name, span_count, model_calls, input_tokens, has_error FROM traces")

    assert merged == ("root", 3, 2, 200, True)


@pytest.mark.parametrize("store", ["ClickHouse", "MongoDB"])
def test_a_writer_with_another_pii_key_is_refused(tmp_path, external_stores, monkeypatch, store):
    with InProcess(tmp_path / "first", "production") as first:
        assert first.engine
    if store == "MongoDB":
        monkeypatch.setenv("SPANMILL_CLICKHOUSE_URL", external_stores["SPANMILL_CLICKHOUSE_URL"] + "_other")
    with (
        InProcess(tmp_path / "second", "production") as second,
        pytest.raises(UserError, match=f"{store}.*SPANMILL_PII_KEY"),
    ):
        assert second.engine


def test_migrations_can_race_and_repeat(tmp_path, external_stores):
    settings = ClickHouseSettings(endpoint=external_stores["SPANMILL_CLICKHOUSE_URL"])
    with pymongo.MongoClient(external_stores["SPANMILL_MONGODB_URL"]) as mongo, ThreadPoolExecutor(3) as pool:
        clients = list(pool.map(lambda _: connect(settings, tmp_path), range(3)))
        list(pool.map(mongodb.migrate, [mongo.get_default_database()] * 3))
        assert "trace_id_hashed" in mongo.get_default_database().payloads.index_information()
    for statement in clickhouse.statements(clickhouse.migrations()[1]):
        clients[0].command(statement)

    assert clients[1].command("SELECT count() FROM traces") == 0
    assert [kind.name in clients[2].command("SHOW CREATE stored_records") for kind in Kind] == [True] * len(Kind)


@pytest.mark.parametrize("store", ["ClickHouse", "MongoDB"])
def test_a_newer_store_is_refused(tmp_path, external_stores, store):
    with InProcess(tmp_path, "production") as sidecar:
        facts = (
            clickhouse.Facts(sidecar.store.clickhouse)
            if store == "ClickHouse"
            else mongodb.Facts(sidecar.store.mongodb)
        )
        facts.add("migration", "999")
        with pytest.raises(UserError, match=f"{store} store has schema version 999.*Upgrade Spanmill"):
            assert sidecar.engine


def test_a_wrong_password_is_named_and_not_shown(tmp_path, monkeypatch):
    with ClickHouseFront(tmp_path / "server", password="p@ss") as server:
        monkeypatch.setenv("SPANMILL_CLICKHOUSE_URL", server.url.replace("//", "//default:hunter2@"))
        with (
            InProcess(tmp_path) as sidecar,
            pytest.raises(UserError, match="refused the user name or password") as error,
        ):
            assert sidecar.engine
        assert "hunter2" not in str(error.value)

        monkeypatch.setenv("SPANMILL_CLICKHOUSE_URL", server.url.replace("//", "//default:p%40ss@"))
        with InProcess(tmp_path) as sidecar:
            assert sidecar.value("SELECT count() FROM spans") == 0


def test_chdb_is_not_imported_for_a_server(tmp_path, external_stores):
    script = (
        "import sys, pathlib; from spanmill.console.site import enter\n"
        "with enter(None, pathlib.Path(sys.argv[1])) as site: site.engine; print('chdb' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "False\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
def test_the_embedded_engine_merges_at_a_lower_priority(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    niceness = {
        (each / "comm").read_text().strip(): os.getpriority(os.PRIO_PROCESS, int(each.name)) for each in threads
    }
    assert niceness["MergeMutate"] >= 10


def test_the_embedded_engine_keeps_no_statistics_of_columns(daemon):
    assert daemon.value("SELECT count() FROM system.columns WHERE table = 'stored_records' AND statistics != ''") == 0
    assert daemon.rows("SELECT value FROM system.merge_tree_settings WHERE name = 'auto_statistics_types'") == [
        {"value": ""}
    ]
