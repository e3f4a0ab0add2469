import codecs
import json
import math
import time
from concurrent.futures import Future
from contextlib import contextmanager

import pytest
from structlog.testing import capture_logs

from spanmill.console.ingestion import ingest_files
from spanmill.pipeline.batch import Batch
from spanmill.pipeline.components import Context, Receipt
from spanmill.pipeline.errors import BadRequest, Busy, UserError
from spanmill.pipeline.otlp.decode import decode
from spanmill.pipeline.otlp.from_json import to_protobuf
from spanmill.receivers.jsonl import JsonLinesReceiver, files, is_envelope, receiver, to_requests
from support.genai import new_accounting, new_normalize
from support.servers import wait_until
from support.sidecar import Daemon
from support.telemetry import EPOCH, MS, attributes_of, rows, through

TRACE = "0af7651916cd43dd8448eb211c80319c"


def line(span=1, *, at=0, surface="operational", context=None, metadata=None, **event):
    ids = {"trace_id": TRACE, "span_id": f"{span:016x}", "timestamp": EPOCH + at * MS}
    envelope = {"id": f"{span}-{at}", "surface": surface, "event": event, "context": ids | (context or {})}
    return json.dumps(envelope | {"metadata": metadata}).encode() + b"\n"


def decoded(request):
    body, malformed = to_protobuf(request.signal, request.body)
    batch = decode(request.signal, [body])
    assert not malformed
    assert not batch.refusals
    return batch


def spans_in(batch):
    return [
        row | {"attributes": attributes}
        for row, attributes in zip(rows(batch, batch.records), attributes_of(batch), strict=True)
    ]


def converted(*lines):
    return Batch.concat([decoded(request) for _, request in to_requests(lines)])


class TestConversion:
    def test_an_envelope_becomes_a_span(self):
        context = {"parent_span_id": "00000000000000ff", "user_id": "u1", "session_id": "s1", "task_id": "t1"}
        metadata = {"service.name": "shop", "name": "other"}
        sent = line(at=30, surface="contextual", context=context, metadata=metadata, name="GET", duration_ms=12.5)
        [span] = spans_in(converted(sent))
        assert (span["trace_id"].hex(), span["span_id"], span["parent_span_id"]) == (TRACE, 1, 255)
        assert (span["name"], span["service"]) == ("GET", "shop")
        assert (span["start"], span["end"]) == (EPOCH + 17_500_000, EPOCH + 30 * MS)
        assert span["attributes"] == {
            "app.agent.surface": "contextual",
            "envelope.id": "1-30",
            "user.id": "u1",
            "session.id": "s1",
            "app.agent.task_id": "t1",
            "name": "GET",
            "duration_ms": 12.5,
            "service.name": "shop",
            "metadata.name": "other",
        }

    def test_a_start_and_its_end_become_one_span(self):
        inner, outer = spans_in(
            converted(
                line(1, method="run", status="start", args=[1]),
                line(2, at=1, method="refund", status="start"),
                line(2, at=5, status="error", error="declined"),
                line(1, at=9, status="complete", result={"ok": None}),
            )
        )
        assert (inner["name"], inner["status"], inner["status_message"]) == ("refund", 2, "declined")
        assert (outer["name"], outer["status"], outer["start"], outer["end"]) == ("run", 0, EPOCH, EPOCH + 9 * MS)
        assert (outer["attributes"]["args"], outer["attributes"]["result"]) == ([1], {"ok": None})

    def test_a_start_without_an_end_is_kept(self):
        [span] = spans_in(converted(line(status="start")))
        assert span["attributes"]["envelope.unfinished"] is True

    def test_other_envelopes_of_a_span_become_its_children_and_repeats_vanish(self):
        start, end = line(status="start"), line(at=5, status="complete")
        spans = spans_in(converted(start, start, line(at=1, name="during"), end, end, line(at=6, name="after")))
        assert [(span["name"], span["parent_span_id"]) for span in spans] == [
            ("during", 1),
            ("operational", 0),
            ("after", 1),
        ]
        assert len({span["span_id"] for span in spans}) == 3

    def test_ids_of_any_form_still_link_up(self):
        parent, child = spans_in(
            converted(
                line(context={"trace_id": "run-7", "span_id": "plan"}),
                line(context={"trace_id": "run-7", "span_id": 2, "parent_span_id": "plan"}),
            )
        )
        assert (child["trace_id"], child["parent_span_id"]) == (parent["trace_id"], parent["span_id"])
        assert parent["attributes"]["envelope.trace_id"] == "run-7"
        [span] = spans_in(converted(line(context={"trace_id": "0AF76519-16CD-43DD-8448-EB211C80319C"})))
        assert span["trace_id"].hex() == TRACE

    @pytest.mark.parametrize(
        "timestamp",
        ["2026-09-21T14:13:20Z", "2026-09-21 14:13:20", "2026-09-21T22:13:20+08:00", EPOCH / 1e9, EPOCH // MS],
    )
    def test_timestamps(self, timestamp):
        assert spans_in(converted(line(context={"timestamp": timestamp})))[0]["start"] == EPOCH

    def test_awkward_values_survive(self):
        deep = json.loads("[" * 200 + "]" * 200)
        sent = codecs.BOM_UTF8 + line(big=2**70, score=math.nan, cut="a\ud83d", deep=deep).replace(b"\n", b"\r\n")
        attributes = spans_in(converted(sent))[0]["attributes"]
        assert (attributes["big"], attributes["cut"]) == (str(2**70), "a\ufffd")
        assert math.isnan(attributes["score"])
        assert str(attributes["deep"]).count("[") == 200

    def test_a_bad_line_costs_only_itself(self):
        bad = [b"{oops\n", b"[" * 10**5, b"[]", line(context={"trace_id": None}), line(context={"timestamp": "noon"})]
        *errors, (_, request) = to_requests([line(1), *bad, b"\n", line(2)])
        assert [(number, str(error).split()[0]) for number, error in errors] == list(
            enumerate(["not", "not", "not", "context.trace_id", "context.timestamp"], 2)
        )
        assert len(decoded(request)) == 2

    def test_otlp_is_not_mistaken_for_an_envelope(self):
        assert is_envelope(line())
        assert not is_envelope(b'{"resourceSpans": []}')

    def test_model_and_tool_events_are_accounted_for(self):
        batch = converted(
            line(1, surface="cognitive", model="gpt-4o", usage={"prompt_tokens": 1000, "completion_tokens": 100}),
            line(2, at=1, tool_name="refund", args={"order": 7}),
            line(3, at=2, method="configure", model="gpt-4o"),
        )
        batch = through([new_normalize(), new_accounting()], batch)
        model, tool = rows(batch, batch.derived["calls"])
        assert (model["input_tokens"], model["cost_usd"], tool["tool_name"]) == (1000, pytest.approx(0.0035), "refund")


class Follower:
    """Runs a receiver on `app.jsonl`, in front of an intake that can be made to fail."""

    def __init__(self, folder):
        self.path, self.context = folder / "app.jsonl", Context("jsonl/app", folder / "data")
        self.spans, self.error, self.failures = [], None, 0

    def submit(self, request):
        answer = Future()
        if error := self.error:
            self.failures += 1
            answer.set_exception(error)
        else:
            self.spans += spans_in(decoded(request))
            answer.set_result(Receipt(1, {}))
        return answer

    @contextmanager
    def running(self, **settings):
        config = JsonLinesReceiver.Config(include=[str(self.path)], poll_interval="5ms", **settings)
        component = JsonLinesReceiver(config, self.context)
        component.start(self.submit)
        try:
            yield
        finally:
            component.stop()

    def append(self, *lines, path=None):
        with (path or self.path).open("ab") as file:
            file.write(b"".join(lines))

    def expect(self, *span_ids):
        wait_until(lambda: len(self.spans) >= len(span_ids))
        assert [span["span_id"] for span in self.spans] == list(span_ids)


@pytest.fixture
def follower(tmp_path):
    return Follower(tmp_path)


class TestFollowing:
    def test_a_restart_goes_on_where_it_stopped_even_inside_a_pair(self, follower):
        with follower.running():
            follower.append(line(1, status="start", secret="jane@example.com"), line(2))
            follower.expect(2)
        follower.append(line(1, at=7, status="complete"))
        assert not any(b"jane" in path.read_bytes() for path in follower.context.data_dir.rglob("*.json"))
        with follower.running():
            follower.expect(2, 1)
        assert follower.spans[1]["end"] - follower.spans[1]["start"] == 7 * MS

    def test_a_start_from_before_a_restart_outlasts_a_read_that_fails(self, follower, monkeypatch):
        def unreadable(*_):
            raise PermissionError

        with follower.running():
            follower.append(line(1, status="start"), line(2))
            follower.expect(2)
        with monkeypatch.context() as patch, capture_logs() as logs:
            patch.setattr(files.Followed, "lines", unreadable)
            with follower.running():
                wait_until(lambda: logs)
        follower.append(line(1, at=7, status="complete"))
        with follower.running():
            follower.expect(2, 1)
        assert follower.spans[1]["start"] == EPOCH

    def test_a_half_written_line_waits_for_its_rest(self, follower):
        follower.append(line(1), line(2)[:40])
        with follower.running():
            follower.expect(1)
            follower.append(line(2)[40:-1])
            follower.expect(1, 2)
            follower.append(b"\n", line(3))
            follower.expect(1, 2, 3)
        assert follower.context.counters.total("bad_lines") == 0

    def test_a_rotated_file_is_read_to_its_end(self, follower):
        follower.append(line(1))
        with follower.running():
            follower.expect(1)
        follower.append(line(2, status="start"))
        rotated = follower.path.rename(follower.path.with_name("app.jsonl.1"))
        time.sleep(0.02)  # Files are ordered by modification time, which is coarse.
        follower.append(line(2, at=4, status="complete"))
        with follower.running():
            follower.expect(1, 2)
            follower.append(line(3), path=rotated)
            follower.expect(1, 2, 3)
        assert follower.spans[1]["start"] == EPOCH

    @pytest.mark.parametrize("new", [[3], [3, 4], [3, 4, 5]])
    def test_a_truncated_file_is_read_from_its_start(self, follower, new):
        follower.append(line(1), line(2))
        with follower.running():
            follower.expect(1, 2)
            time.sleep(0.02)
            follower.path.write_bytes(b"".join(map(line, new)))
            follower.expect(1, 2, *new)

    @pytest.mark.parametrize("error", [Busy("full", retry_after=0.001), BadRequest("no pipeline takes traces")])
    def test_nothing_is_passed_over_until_it_is_acknowledged(self, follower, error, monkeypatch):
        monkeypatch.setattr(receiver, "_PAUSE_AFTER_ERROR", 0.001)
        follower.append(line(1))
        follower.error = error
        with follower.running():
            wait_until(lambda: follower.failures > 1)
        follower.error = None
        with follower.running():
            follower.expect(1)

    def test_bad_and_overlong_lines_are_counted(self, follower, monkeypatch):
        monkeypatch.setattr(files, "LONGEST_LINE", 1000)
        follower.append(line(1), b"\xff\xfe oops\n", line(2, text="x" * 5000), line(3))
        with follower.running():
            follower.expect(1, 3)
        assert follower.context.counters.total("bad_lines") == 2

    def test_a_start_does_not_wait_for_ever(self, follower):
        follower.append(line(1, status="start"))
        with follower.running(pair_timeout="10ms"):
            follower.expect(1)

    def test_damaged_offsets_are_named(self, follower):
        follower.append(line(1))
        with follower.running():
            follower.expect(1)
        next(follower.context.data_dir.rglob("*.json")).write_text("{")
        with pytest.raises(UserError, match="delete it"), follower.running():
            pass


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ingest_reads_a_file_of_envelopes(sidecar, tmp_path, encoding):
    lines = [line(9)[20:], line(1, status="start", tool_name="refund"), line(1, at=8, status="complete")]
    (path := tmp_path / "agent.jsonl").write_text(b"".join(lines).decode(), encoding)
    *_, report = ingest_files(sidecar, [path])
    assert report.errors == [f"{path}:1: not JSON in UTF-8"]
    assert sidecar.value("SELECT kind, tool_name, duration_ms FROM spans") == ("tool", "refund", 8)


def test_a_daemon_stores_what_it_follows_redacted(tmp_path):
    (tmp_path / "agent.jsonl").write_bytes(line(surface="cognitive", note="mail jane.doe@example.com"))
    config = f"""
        receivers: {{jsonl: {{include: ["{tmp_path}/*.jsonl"]}}}}
        processors: {{schema_check: , normalize: , pii_hash: , accounting: }}
        exporters: {{clickhouse: }}
        service:
          admin: {{endpoint: "127.0.0.1:0"}}
          pipelines:
            traces:
              receivers: [jsonl]
              processors: [schema_check, normalize, pii_hash, accounting]
              exporters: [clickhouse]
    """
    with Daemon(tmp_path, config) as daemon:
        wait_until(lambda: any(daemon.data_dir.glob("offsets/*.json")))
        daemon.flush()
        surface, note = daemon.value("SELECT surface, attributes['note'] FROM spans")
    assert surface == "cognitive"
    assert note.startswith("mail <email:")
