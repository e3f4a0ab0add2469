"""What happens to acknowledged data when exporters, stores, clocks and the ledger misbehave."""

import pkgutil
import shutil
import threading
import time

import pytest

from spanmill.console.commands.set_aside import resend_parcels
from spanmill.pipeline.batch import Signal
from spanmill.pipeline.components import Request
from spanmill.pipeline.errors import Busy, UserError
from spanmill.pipeline.spool.set_aside import SetAside
from support.sidecar import InProcess, assert_counts_add_up, default_config
from support.telemetry import log, request, span

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 100}


def to_files(folder, spool="", **pipelines):
    """A sidecar whose pipelines, such as `traces="a b"`, write to files of these names. `_` stands for `/`."""
    names = {name for each in pipelines.values() for name in each.split()}
    lines = ["receivers: {otlp: {protocols: {grpc: }}}", "exporters:"]
    lines += [f"  file/{name}: {{path: {folder / name}}}" for name in names]
    lines += ["service:", f"  spool: {{{spool}}}", "  pipelines:"]
    for id, each in pipelines.items():
        exporters = ", ".join(f"file/{name}" for name in each.split())
        lines.append(f"    {id.replace('_', '/')}: {{receivers: [otlp], exporters: [{exporters}]}}")
    return InProcess(folder, "\n".join(lines))


def exporter(sidecar, name):
    return sidecar.engine.stages["exporters"][f"file/{name}"].component


def outage(_batch):
    raise ConnectionError("it is down")


def fail_to_flush(sidecar):
    with pytest.raises(UserError, match="it is down"):
        sidecar.engine.flush(0.05)


def test_a_flush_does_not_wait_for_what_a_new_exporter_never_had(tmp_path):
    with to_files(tmp_path, traces="a") as sidecar:
        sidecar.send(span())
        sidecar.flush()
    with to_files(tmp_path, traces="a new") as sidecar:
        (flushing := threading.Thread(target=sidecar.flush, daemon=True)).start()
        flushing.join(3)
        assert not flushing.is_alive()


def test_a_removed_exporters_backlog_is_set_aside_and_frees_the_spool(tmp_path):
    with to_files(tmp_path, traces="a b", logs="a") as sidecar:
        exporter(sidecar, "b").export = outage
        sidecar.send(span("owed", {"filler": "x" * 200_000}))
        sidecar.send(log("not for b"))
        fail_to_flush(sidecar)
    with to_files(tmp_path, "max_size_mib: 0.1", traces="a") as sidecar:
        assert sidecar.engine.lanes["traces"].spool.outbox.size == 0
        assert {(each.exporter, each.records) for each in SetAside(sidecar.data_dir).parcels()} == {("file/b", 1)}
    with to_files(tmp_path, traces="a b") as sidecar:
        resend_parcels(sidecar, [])
        sidecar.flush()
    assert [(tmp_path / "b").read_text().count(text) for text in ("owed", "not for b")] == [1, 0]


def test_counts_add_up_for_exporters_that_are_ahead_or_take_one_signal(tmp_path):
    with to_files(tmp_path, traces="a b", logs="c") as sidecar:
        exporter(sidecar, "b").export = outage
        sidecar.send(span(), span())
        sidecar.send(log("a note"))
        fail_to_flush(sidecar)
        assert_counts_add_up(sidecar)
    with to_files(tmp_path, traces="a b", logs="c") as sidecar:
        sidecar.flush()
        assert_counts_add_up(sidecar)


def test_one_pipelines_outage_does_not_keep_another_from_being_flushed(tmp_path):
    with to_files(tmp_path, traces="a", traces_other="b") as sidecar:
        exporter(sidecar, "a").export = outage
        sidecar.send(span("pending"))
        fail_to_flush(sidecar)
        assert "pending" in (tmp_path / "b").read_text()


def test_a_flush_gives_up_on_an_export_that_hangs(tmp_path, monkeypatch):
    with to_files(tmp_path, traces="a") as sidecar:
        exporter(sidecar, "a").export = lambda batch: time.sleep(0.8) or outage(batch)
        sidecar.send(span("pending"))
        with monkeypatch.context() as impatient, pytest.raises(UserError, match="does not answer"):
            impatient.setattr("spanmill.pipeline.delivery._LEAST_SILENCE", 0)
            sidecar.engine.flush(0.05)
    with to_files(tmp_path, traces="a") as sidecar:
        sidecar.flush()
    assert "pending" in (tmp_path / "a").read_text()


def test_rows_that_set_off_an_exporters_bug_are_set_aside_and_hold_nothing_up(tmp_path):
    with to_files(tmp_path, traces="a") as sidecar:
        real = exporter(sidecar, "a").export

        def export(batch):
            if "poison" in batch.texts.strings_of(batch.records["name"]):
                raise KeyError("poison")
            real(batch)

        exporter(sidecar, "a").export = export
        sidecar.send(span("fine", trace=1), span("poison", trace=2), span("fine", trace=3))
        sidecar.engine.flush(1)

        (parcel,) = SetAside(sidecar.data_dir).parcels()
        assert (parcel.records, "KeyError" in parcel.reason, "poison" in parcel.reason) == (1, True, False)
        assert (tmp_path / "a").read_text().count("fine") == 2
        assert_counts_add_up(sidecar)


def test_a_bug_that_no_rows_are_to_blame_for_is_an_outage(tmp_path):
    with to_files(tmp_path, traces="a") as sidecar:
        exporter(sidecar, "a").export = lambda _: int("it is down")
        sidecar.send(span())
        fail_to_flush(sidecar)
        assert SetAside(sidecar.data_dir).parcels() == []


def test_a_flush_takes_all_though_the_clock_was_set_back(tmp_path):
    with to_files(tmp_path, traces="a") as sidecar:
        sidecar.send(span("pending"))
        sidecar.engine.lanes["traces"].spool.clock = lambda: time.time_ns() - 900 * 10**6
        sidecar.flush()
        assert "pending" in (tmp_path / "a").read_text()


@pytest.mark.parametrize(
    ("step", "is_poisoned"),
    [
        ("group.signal_of", lambda body: b"poison" in body),
        ("otlp.decode.read_requests", lambda _, bodies, *more: b"poison" in b"".join(bodies)),
        ("group.identify_logs", lambda batch: "poison" in batch.texts.strings_of(batch.records["name"])),
    ],
)
def test_a_request_that_sets_off_a_bug_fails_alone(tmp_path, monkeypatch, step, is_poisoned):
    bodies = [request(span(name)).SerializeToString() for name in ("before", "poison", "after")]
    real = pkgutil.resolve_name(step := f"spanmill.pipeline.{step}")
    monkeypatch.setattr(step, lambda *given: {False: real}[is_poisoned(*given)](*given))
    with to_files(tmp_path, traces="a") as sidecar:
        with sidecar.engine.intake._changed:  # So that they wait together.
            answers = [sidecar.engine.submit(Request(Signal.traces, body)) for body in bodies]
        assert [isinstance(answer.exception(), Busy) for answer in answers] == [False, True, False]
        assert [answers[0].result().accepted, answers[2].result().accepted] == [1, 1]
        sidecar.flush()
    stored = (tmp_path / "a").read_text()
    assert [name in stored for name in ("before", "poison", "after")] == [True, False, True]


def test_a_lost_ledger_loses_no_release(tmp_path):
    ledger = tmp_path / "data/spool/traces/ledger.sqlite"
    with to_files(tmp_path, traces="a") as sidecar:
        exporter(sidecar, "a").export = outage
        sidecar.send(span("first"))
        fail_to_flush(sidecar)
    ledger.unlink()
    shutil.rmtree(ledger.with_name("arrived"))
    with to_files(tmp_path, traces="a") as sidecar:
        sidecar.flush()
    with to_files(tmp_path, traces="a") as sidecar:
        exporter(sidecar, "a").export = outage
        sidecar.send(span("second", trace=2))
        fail_to_flush(sidecar)
    with to_files(tmp_path, traces="a") as sidecar:
        sidecar.flush()
    assert [(tmp_path / "a").read_text().count(name) for name in ("first", "second")] == [1, 1]


@pytest.mark.parametrize("dropped", ["DATABASE spanmill", "TABLE stored_calls"])
def test_what_is_dropped_from_the_store_is_made_again(sidecar, dropped):
    sidecar.engine.stages["exporters"]["clickhouse"].component._client.command(f"DROP {dropped} SYNC")
    sidecar.send(span("chat", CHAT))
    sidecar.engine.flush(3)
    assert sidecar.value("SELECT input_tokens FROM traces") == 100


def test_what_arrives_after_the_grace_period_is_not_counted_twice(tmp_path):
    total = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 200}
    answered = CHAT | {"gen_ai.response.id": "resp-1"}
    with InProcess(tmp_path, default_config("grace: 0, rootless_grace: 0")) as sidecar:
        sidecar.send(*(span("chat", CHAT, trace=1, parent=1, start=start) for start in (10, 30)))
        sidecar.send(span("chat", answered, trace=2, parent=1, start=1010))
        sidecar.send(span("chat", CHAT, trace=3, parent=9, start=2500))
        sidecar.flush()
        sidecar.send(span("its total", total, trace=1, id=1, end=100))
        sidecar.send(span("its wrapper", answered, trace=2, id=1, parent=9, start=1005, end=1025), scope="framework")
        sidecar.send(span("a hosted agent", total, trace=3, parent=9, start=2000, end=2100))
        sidecar.flush()

        totals = sidecar.rows("SELECT input_tokens FROM traces ORDER BY trace_id")
        assert [row["input_tokens"] for row in totals] == [200, 100, 300]


def test_a_dropped_mongodb_collection_gets_its_indexes_and_expiry_back(tmp_path, external_stores):
    with InProcess(tmp_path, "production") as sidecar:
        assert sidecar.engine
        payloads = sidecar.store.mongodb.payloads
        indexes = payloads.index_information()
        payloads.drop()
        sidecar.send(span("chat", CHAT | {"gen_ai.input.messages": "a question"}, error="kept"))
        sidecar.flush()
        assert (payloads.index_information(), payloads.count_documents({})) == (indexes, 1)
