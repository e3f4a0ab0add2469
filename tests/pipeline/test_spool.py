"""The spool on a real disk, with a clock that the test turns."""

import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanmill.pipeline.counters import Counters
from spanmill.pipeline.errors import UserError
from spanmill.pipeline.release import release
from spanmill.pipeline.spool import entry, ledger
from spanmill.pipeline.spool.housekeeping import Housekeeper
from spanmill.pipeline.spool.settings import SpoolSettings
from spanmill.pipeline.spool.spool import Spool
from support.telemetry import EPOCH, batch_of, log, span


class Bench:
    def __init__(self, folder, **settings):
        self.folder, self.now, self.counters = folder, EPOCH, Counters()
        self.settings = SpoolSettings(**{"min_free_mib": 0} | settings)
        self.spool = Spool(folder, self.settings, self.counters, lambda: self.now)
        self.loaded = self.damaged = 0

    def restart(self):
        self.spool.close()
        self.spool = Spool(self.folder, self.settings, self.counters, lambda: self.now)

    def add(self, *records):
        self.spool.append(batch_of(*records))

    def after(self, seconds):
        """The names of the records released for the first time once this much time has passed."""
        self.now += int(seconds * 10**9)
        names = []
        while traces := self.spool.take_due():
            outcome = release(self.spool.load(traces), traces, [], self.settings, self.now)
            self.spool.commit(outcome.output, outcome.released)
            self.damaged += outcome.flow["damaged"]
            if output := outcome.output:
                self.last = output
                self.loaded += len(output)
                names += output.texts.strings_of(output.records["name"][output.records["fresh"]])
        self.spool.outbox.discard(lambda _: True)
        Housekeeper(self.spool).tidy()
        return sorted(names)

    @property
    def segments(self):
        return sorted(self.folder.glob("arrived/*"))


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_a_trace_is_released_once_its_root_is_in_and_it_is_quiet(bench):
    bench.add(span("child", parent=1))
    assert bench.after(10) == []
    bench.add(span("root", id=1))
    assert bench.after(1.9) == []
    assert bench.after(0.2) == ["child", "root"]


def test_without_a_root_it_waits_longer_unless_the_parent_is_remote(bench):
    bench.add(span("orphan", parent=9), span("server", trace=2, parent=9, flags=0x300))
    assert bench.after(3) == ["server"]
    assert bench.after(26) == []
    assert bench.after(2) == ["orphan"]


def test_logs_outside_a_trace_go_straight_out(bench):
    bench.add(log(event_name="loose"), log(event_name="bound", trace=1))
    assert bench.after(0) == ["loose"]


def test_a_late_span_rejoins_its_trace_across_a_restart(bench):
    bench.add(span("root", id=1))
    assert bench.after(3) == ["root"]
    first = bench.last.traces
    bench.restart()
    assert bench.after(500) == []
    bench.add(span("late", parent=1), span("root", id=1))

    assert bench.after(3) == ["late"]
    assert bench.last.traces["span_count"] == 2
    assert bench.last.traces["part"] == first["part"]
    assert bench.last.traces["version"] > first["version"]


def test_after_its_grace_a_trace_leaves_the_disk_and_late_spans_are_a_new_part(bench):
    bench.add(span("root", id=1))
    bench.after(3)
    first_part = bench.last.traces["part"]
    bench.restart()
    bench.after(599)
    assert bench.segments
    bench.after(2)
    assert not bench.segments

    bench.add(span("late", parent=1))
    assert bench.after(3) == ["late"]
    assert bench.last.traces["part"] != first_part


def test_a_trickling_trace_is_reworked_a_bounded_number_of_times(bench):
    for _ in range(200):
        bench.add(*(span(parent=1) for _ in range(10)))
        bench.after(5)
    assert 1000 <= bench.last.traces["span_count"] < 2000
    bench.add(span(id=1))
    bench.after(60)

    assert bench.last.traces["span_count"] == 2001
    assert bench.loaded < 3 * 2001


def test_a_trace_beyond_the_limit_continues_in_a_new_part(tmp_path):
    bench, released = Bench(tmp_path, max_part_spans=20), 0
    for _ in range(10):
        bench.add(*(span(parent=1) for _ in range(10)))
        released += len(bench.after(1))
    assert (released, len(bench.last)) == (100, 20)
    assert bench.last.traces["incomplete"].all()


def test_a_release_cut_short_by_a_crash_is_made_again(bench):
    bench.add(span("first", trace=1))
    bench.after(3)
    bench.add(span("second", trace=2))
    bench.now += 3 * 10**9
    traces = bench.spool.take_due()
    bench.spool.outbox.write(2, release(bench.spool.load(traces), traces, [], bench.settings, bench.now).output)
    bench.restart()

    assert bench.spool.outbox.after(0) == []
    assert bench.after(3) == ["second"]


def test_a_failed_release_loses_nothing(bench):
    bench.add(span("before", id=1))
    bench.now += 3 * 10**9
    assert bench.spool.take_due()
    bench.add(span("meanwhile", parent=1))
    bench.spool.put_back()
    assert bench.after(3) == ["before", "meanwhile"]


def test_a_full_spool_ends_grace_early_and_carries_a_long_run_forward(tmp_path):
    bench = Bench(tmp_path, max_size_mib=1)
    for number in range(150):
        assert bench.spool.why_full() is None
        bench.add(span(attributes={"filler": "x" * 50_000}, trace=100 + number), span("long run", parent=1))
        bench.after(3)
        if number % 40 == 39:
            bench.restart()
    bench.add(span("root", id=1))
    bench.after(3)

    assert bench.last.traces["span_count"].tolist() == [151]


def test_only_open_traces_make_it_push_back_and_it_recovers(tmp_path):
    bench = Bench(tmp_path, max_size_mib=1)
    while not bench.spool.why_full():
        bench.add(span(attributes={"filler": "x" * 50_000}, parent=1))
        bench.after(0)
    assert len(bench.after(31)) >= 20
    assert bench.spool.why_full() is None


def test_a_nearly_full_disk_pushes_back(tmp_path):
    free_mib = shutil.disk_usage(tmp_path).free / 2**20
    assert Bench(tmp_path, min_free_mib=2 * free_mib).spool.why_full() == "the disk is nearly full"


@pytest.mark.parametrize("module", [entry, ledger])
def test_a_newer_format_is_refused(tmp_path, monkeypatch, module):
    with monkeypatch.context() as newer:
        newer.setattr(module, "FORMAT", module.FORMAT + 1)
        newer.setattr(
            ledger, "_SCHEMA", ledger._SCHEMA.replace("user_version = ", f"user_version = {int(module is ledger)}")
        )
        bench = Bench(tmp_path)
        bench.add(span())
        bench.spool.close()
    with pytest.raises(UserError, match="Upgrade Spanmill"):
        Bench(tmp_path)


def three_entries(folder):
    bench, ends = Bench(folder), []
    for number in range(3):
        bench.add(span(f"entry {number}", trace=number + 1))
        ends.append(bench.segments[0].stat().st_size)
    return bench, ends


@settings(max_examples=40)
@given(share=st.floats(0, 1, exclude_max=True), zeros=st.booleans())
def test_a_torn_tail_is_cut_without_complaint(tmp_path_factory, share, zeros):
    bench, ends = three_entries(tmp_path_factory.mktemp("spool"))
    content, length = bench.segments[0].read_bytes(), int(share * (ends[2] - ends[1]))
    bench.segments[0].write_bytes(content[: ends[1]] + (bytes(length) if zeros else content[ends[1] :][:length]))
    bench.restart()
    bench.add(span("next", trace=9))

    assert bench.segments[0].stat().st_size == ends[1]
    assert bench.after(3) == ["entry 0", "entry 1", "next"]
    assert bench.counters.total("damaged_spool_entries") == 0


@settings(max_examples=60)
@given(
    victim=st.integers(0, 1),
    place=st.integers(0, 40) | st.integers(0, 10**6),
    flip=st.integers(1, 255),
    restart=st.booleans(),
)
def test_damage_costs_one_entry_and_is_reported(tmp_path_factory, victim, place, flip, restart):
    bench, ends = three_entries(tmp_path_factory.mktemp("spool"))
    start, content = [0, *ends][victim], bytearray(bench.segments[0].read_bytes())
    content[start + place % (ends[victim] - start)] ^= flip
    bench.segments[0].write_bytes(content)
    if restart:
        bench.restart()

    assert bench.after(3) == [f"entry {number}" for number in range(3) if number != victim]
    assert bench.counters.total("damaged_spool_entries") == 1


def test_a_trace_that_lost_an_entry_is_marked(bench):
    bench.add(span("lost", parent=1))
    bench.add(span("root", id=1), span("whole", trace=2))
    content = bytearray(bench.segments[0].read_bytes())
    content[100] ^= 1
    bench.segments[0].write_bytes(content)

    assert bench.after(3) == ["root", "whole"]
    assert bench.last.traces["incomplete"].tolist() == [True, False]


@pytest.mark.parametrize("page", range(5))
def test_a_damaged_ledger_is_begun_anew_and_nothing_pending_is_lost(bench, page):
    bench.add(span("released", parent=1))
    bench.after(31)
    bench.add(span("pending", parent=1))
    bench.spool.close()
    with (bench.folder / "ledger.sqlite").open("r+b") as file:
        file.seek(4096 * page)
        file.write(b"damage" * 600)
    bench.restart()

    assert "pending" in bench.after(31)


def test_an_address_is_not_given_out_again_when_its_segment_is_gone(bench):
    bench.add(span("open", trace=1, parent=1))
    bench.restart()
    bench.add(span("released", trace=2, id=1))
    assert bench.after(3) == ["released"]
    bench.segments[1].unlink()  # As when the spool is crowded.
    bench.restart()
    bench.add(span("late", trace=2, parent=1))
    bench.restart()

    assert bench.after(3) == ["late"]


def test_a_verdict_is_remembered_while_a_restart_would_replay_its_trace(tmp_path):
    bench = Bench(tmp_path, verdict_memory="1s")
    bench.add(span("open", trace=1, parent=1), span("released", trace=2))
    assert bench.after(3) == ["released"]
    for _ in range(2):
        bench.restart()
        assert bench.after(5) == []


def test_what_was_carried_forward_is_not_recovered_as_if_it_were_new(tmp_path):
    bench = Bench(tmp_path, max_size_mib=1)
    bench.add(span("released", parent=1))
    bench.after(31)
    bench.add(span("pending", parent=1), span(attributes={"filler": "x" * 900_000}, trace=2))
    (first,) = bench.segments
    bench.after(3)
    assert not first.exists()
    bench.restart()

    assert bench.spool.pending_records == 1
    assert bench.after(31) == ["pending"]
    assert bench.last.traces["span_count"].tolist() == [2]


@pytest.mark.parametrize("seed", [0, 71, 137])
def test_through_crowding_restarts_and_clock_steps_each_record_is_released_once(tmp_path, seed):
    rng, sent, released = random.Random(seed), [], []
    limits = {"max_part_spans": rng.choice([15, 1000]), "verdict_memory": rng.choice(["5s", "24h"])}
    bench = Bench(tmp_path, max_size_mib=0.5, **limits)
    for step in range(150):
        action = rng.choices(["add", "wait", "restart"], [11, 7, 2])[0]
        if action == "add" and not bench.spool.why_full():
            long_run = span(f"long {step}", trace=rng.randint(1, 6), parent=int(rng.random() > 0.05))
            bench.add(long_run, span(f"short {step}", {"filler": "x" * rng.choice([1, 60_000])}, trace=100 + step))
            sent += [f"long {step}", f"short {step}"]
        elif action == "wait":
            released += bench.after(rng.choice([0, 1, *[3] * 12, 31, 700, 4000, -50]))
        elif action == "restart":
            bench.restart()
    bench.spool.hurry()

    assert sorted(released + bench.after(0)) == sorted(sent)
    assert bench.damaged == bench.counters.total("damaged_spool_entries") == 0


def test_many_open_traces_are_released_in_smaller_batches_one_after_the_other(tmp_path):
    bench = Bench(tmp_path)
    usual = bench.spool.release_size
    bench.add(*(span("step", trace=trace) for trace in range(1, 22_001)))
    assert bench.spool.release_size == int(usual * 0.8)
    bench.now += 60 * 10**9
    assert 0 < len(bench.spool.take_due()) < 22_000
    assert bench.spool.more_are_due
    bench.spool.put_back()
    assert len(bench.after(0)) == 22_000
    assert not bench.spool.more_are_due
    assert bench.spool.release_size == int(usual * 0.9)
