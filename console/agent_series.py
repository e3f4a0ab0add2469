"""The cost, latency and quality of agents as Prometheus series, from every trace whatever its verdict."""

import re
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..pipeline.batch import Batch
from ..pipeline.config.declared import type_of
from ..pipeline.context_sources import CONTEXT_SOURCES
from ..pipeline.lane import Lane
from ..pipeline.table import Table, factorize, find, mix, run_starts
from ..pipeline.texts import TEXT, Column
from ..pipeline.traces import has_believable_times
from ..pipeline.vocabulary import NUMBER, Kind, Slot
from .news import RecentCalls, as_it_was, call_gains, new_scores, was_a_failed_run
from .series import Counter, Groups, Histogram, Labels

_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 300, 1800)
_FIRST_TOKEN_SECONDS = (0.05, 0.1, 0.2, 0.5, 1, 1.5, 3, 10)
_DOLLARS = (0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 1, 5)
_TOKENS = (64, 256, 1024, 4096, 16384, 65536, 262144)
_STEPS = (0, 1, 2, 3, 5, 8, 13, 21, 50)
_SCORES = (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 1, 5, 10)
_OUT_OF_STEPS = re.compile(r"max.?(turns|iter|steps)|(recursion|iteration|step|turn).?limit|GraphRecursion", re.I)
_LOOP_LENGTH = 3

_MODEL, _TOOL, _AGENT = "model agent_id", "tool_name agent_id", "agent_id"


class AgentSeries:
    def __init__(self) -> None:
        self._lock, self._labels = threading.Lock(), Labels()
        self._recent: dict[str, RecentCalls] = {}
        self.cost = Counter("agent_llm_cost_usd", _MODEL, "The cost of model and embedding calls.")
        self.phase_cost = Counter("agent_cost_by_phase", "phase agent_id", "The same, in USD, by phase.")
        self.input = Counter("agent_token_input", _MODEL, "Input tokens, cached ones included.")
        self.output = Counter("agent_token_output", _MODEL, "Output tokens, reasoning included.")
        self.cached = Counter("agent_token_cache_read", _MODEL, "Input tokens read from the cache.")
        self.calls = Counter("agent_llm_calls", _MODEL, "Model and embedding calls.")
        self.call_errors = Counter("agent_llm_call_errors", _MODEL, "Those that failed.")
        self.tool_calls = Counter("agent_tool_calls", _TOOL, "Tool calls.")
        self.tool_errors = Counter("agent_tool_call_errors", _TOOL, "Those that failed.")
        self.runs = Counter("agent_runs", _AGENT, "Traces whose root has arrived.")
        self.run_errors = Counter("agent_run_errors", _AGENT, "Runs in which a span failed.")
        self.loops = Counter("agent_stuck_loops", _AGENT, "Runs that repeated a tool call to the same result.")
        self.exhausted = Counter("agent_max_iterations_reached", _AGENT, "Runs that hit a limit on their steps.")
        self.usage = Histogram("agent_token_usage", "model prompt_component", "A call's tokens by source.", _TOKENS)
        self.call_time = Histogram("agent_llm_duration_seconds", "model", "How long a call took.", _SECONDS)
        self.ttft = Histogram("agent_llm_ttft_seconds", "model", "Time to the first token.", _FIRST_TOKEN_SECONDS)
        self.tool_time = Histogram("agent_tool_duration_seconds", "tool_name", "How long a tool took.", _SECONDS)
        self.run_time = Histogram("agent_run_duration_seconds", _AGENT, "How long a run took.", _SECONDS)
        self.run_cost = Histogram("agent_run_cost_usd", _AGENT, "What a run cost.", _DOLLARS)
        self.steps = Histogram("agent_planning_steps", _AGENT, "Model calls in a run.", _STEPS)
        self.rounds = Histogram("agent_loop_iterations", _AGENT, "Model calls in a run that asked for a tool.", _STEPS)
        self.scores = Histogram("agent_quality_score", "name agent_id", "Evaluation scores and feedback.", _SCORES)

    def collect(self) -> Iterator[Any]:
        with self._lock:
            families = [each for each in vars(self).values() if isinstance(each, Counter | Histogram)]
            return iter([metric for family in families for metric in family.collect()])

    def observe(self, lane: Lane, batch: Batch) -> None:
        accounting = next((stage for stage in lane.stages if type_of(stage.id) == "accounting"), None)
        if not accounting or "calls" not in batch.derived:
            return
        earlier = as_it_was(batch, accounting)
        gains = call_gains(batch, earlier)

        def grouped(**columns: Column) -> Groups:
            return self._labels.groups(batch.texts, **columns).having(pipeline=lane.id)

        with self._lock:
            if lane.id not in self._recent:
                self._recent[lane.id] = RecentCalls()
            copies = self._recent[lane.id].copies(batch, gains["calls"] > 0)
            for column in gains.columns.values():
                column[copies] = 0
            calls, traces, scores = batch.derived["calls"], batch.traces, batch.derived["scores"]
            is_tool = calls["kind"] == int(Kind.tool)
            rows = np.flatnonzero(~is_tool)
            model = np.where(calls["response_model"], calls["response_model"], calls["request_model"])[rows]
            groups = grouped(model=model, agent_id=calls["agent_name"][rows], phase=calls["phase"][rows])
            self._count_models(groups, calls, gains, rows)
            rows = np.flatnonzero(is_tool)
            groups = grouped(tool_name=calls["tool_name"][rows], agent_id=calls["agent_name"][rows])
            self._count_tools(groups, calls, gains, rows)
            self._count_runs(grouped(agent_id=traces["agent_name"]), batch, was_a_failed_run(batch, earlier))
            if len(scores):
                groups = grouped(name=scores["name"], agent_id=traces["agent_name"][scores["trace"]])
                self.scores.observe(groups, scores["value"], new_scores(batch, earlier))

    def _count_models(self, groups: Groups, calls: Table, gains: Table, rows: Column) -> None:
        for counter, name in (
            (self.calls, "calls"),
            (self.call_errors, "failed"),
            (self.input, "input_tokens"),
            (self.output, "output_tokens"),
            (self.cached, "cache_read_tokens"),
            (self.cost, "cost_usd"),
            (self.phase_cost, "cost_usd"),
        ):
            counter.add(groups, gains[name].take(rows))
        new = gains["calls"][rows] > 0
        self.call_time.observe(groups, _seconds(calls)[rows], new)
        self.ttft.observe(groups, calls["first_token_ms"][rows] / 1000, new)
        self.usage.observe(groups.having(prompt_component="output"), calls["output_tokens"][rows], new)
        for name in CONTEXT_SOURCES:
            tokens = calls.get(f"context_{name}", NUMBER).take(rows)
            if (present := new & (tokens > 0)).any():
                self.usage.observe(groups.having(prompt_component=name), tokens, present)

    def _count_tools(self, groups: Groups, calls: Table, gains: Table, rows: Column) -> None:
        self.tool_calls.add(groups, gains["calls"][rows])
        self.tool_errors.add(groups, gains["failed"][rows])
        self.tool_time.observe(groups, _seconds(calls)[rows], gains["calls"][rows] > 0)

    def _count_runs(self, groups: Groups, batch: Batch, had_failed: Column) -> None:
        """A run is measured when its root arrives, which is when it has ended. Only an error still counts later."""
        traces, calls, records = batch.traces, batch.derived["calls"], batch.records
        ended = traces["has_root"] & ~traces["had_root"]
        self.runs.add(groups, ended)
        self.run_errors.add(groups, traces["has_root"] & traces["has_error"] & ~had_failed)
        self.run_time.observe(groups, _seconds(traces), ended)
        self.run_cost.observe(groups, traces["cost_usd"], ended)
        thought = ended & (traces["model_calls"] > 0)
        self.steps.observe(groups, traces["model_calls"], thought)
        asked = calls["counted"] & batch.texts.map(calls["stop_reason"], "tool_call".__eq__, bool)
        self.rounds.observe(groups, np.bincount(calls["trace"], asked, len(traces)), thought)
        failed = np.flatnonzero(records["failed"])
        words = np.concatenate([records.get("error_type", TEXT)[failed], records["status_message"][failed]])
        said = batch.texts.map(words, lambda text: _OUT_OF_STEPS.search(text[:200]) is not None, bool)
        self.exhausted.add(groups, ended & _among(np.tile(records["trace"][failed], 2)[said], len(traces)))
        self.loops.add(groups, ended & _among(_looping_traces(batch), len(traces)))


def _seconds(table: Table) -> Column:
    return np.where(has_believable_times(table), (table["end"] - table["start"]) / 1e9, np.nan)


def _among(numbers: Column, count: int) -> Column:
    return np.bincount(numbers, minlength=count) > 0


def _looping_traces(batch: Batch) -> Column:
    """`causal_edges` finds more loops, but only in kept traces. These are tool spans alike in arguments and result."""
    attributes, records, calls = batch.attributes, batch.records, batch.derived["calls"]
    rows = np.flatnonzero((attributes["slot"] == int(Slot.ARGUMENTS)) | (attributes["slot"] == int(Slot.RESULT)))
    if not len(rows):
        return rows
    record = attributes["record"][rows]
    firsts = np.flatnonzero(run_starts(record))
    tools, content = record[firsts], np.add.reduceat(mix(attributes["value"][rows]), firsts)
    real = records["kind"][tools] == int(Kind.tool)
    if not calls["counted"].all():
        real &= find(records["span_id"][tools], calls["span_id"][~calls["counted"]]) < 0
    trace = records["trace"][tools]
    _, places = factorize(mix(trace, records["tool_name"][tools], content)[real])
    return trace[real][np.bincount(places)[places] >= _LOOP_LENGTH]
