"""One stored trace, whole."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from ..exporters.clickhouse.reading import read_records, read_table
from ..pipeline.batch import Batch
from ..pipeline.table import unknown
from ..pipeline.traces import assemble
from ..processors.conversation import Conversations
from .run_lookup import find_run, read_calls
from .store import Store

Row = dict[str, Any]


@dataclass
class Run:
    """Each part is read when it is first asked for. The rows are those of the views of the same names."""

    store: Store
    summary: Row
    """Its row of `traces`."""

    @property
    def trace_id(self) -> str:
        return self.summary["trace_id"]

    @cached_property
    def batch(self) -> Batch:
        """Its spans and logs with their payloads. Empty if sampled out."""
        store, stored = self.store, self._stored("records")
        batch = read_records(stored, store.schema["records"], store.payloads(self.trace_id) if len(stored) else {})
        return assemble(batch) if len(batch) else batch

    @property
    def has_spans(self) -> bool:
        """Logs that came later, such as feedback, may outlast them."""
        return bool(self.batch.is_span.any())

    @cached_property
    def accounted(self) -> Batch:
        """`batch` with its `calls`, as trace processors see it."""
        calls = read_table(self._stored("calls"), self.store.schema["calls"], self.batch.texts)[""]
        return assemble(self.batch.deriving(calls=calls.having(trace=unknown(len(calls), "i8"))))

    @cached_property
    def conversations(self) -> Conversations:
        return Conversations(self.batch)

    @cached_property
    def calls(self) -> list[Row]:
        return read_calls(self.store, [self.trace_id])

    def calls_by_span(self, trace_ids: list[str]) -> dict[str, Row]:
        """The `calls` of all the traces over which the run is spread, by span id."""
        calls = self.calls if trace_ids == [self.trace_id] else read_calls(self.store, trace_ids)
        return {call["span_id"]: call for call in calls}

    @cached_property
    def edges(self) -> list[Row]:
        return self._rows_of("edges")

    @cached_property
    def findings(self) -> list[Row]:
        return self._rows_of("findings")

    def _stored(self, table: str) -> pa.Table:
        return self.store.columns(
            f"SELECT * FROM stored_{table} FINAL WHERE trace_id = {{id:String}}", id=self.trace_id
        )

    def _rows_of(self, view: str) -> list[Row]:
        return self.store.rows(f"SELECT * FROM {view} WHERE trace_id = {{id:String}}", id=self.trace_id)


def open_run(store: Store, trace_id: str) -> Run:
    """`trace_id` may be the first few digits."""
    run = Run(store, find_run(store, trace_id))
    run.summary |= _totals(run.calls)
    return run


def _totals(calls: list[Row]) -> Row:
    """What `traces` adds to `trace_heads`. Asking that view would find and correct the same calls a second time."""
    models = [call for call in calls if call["kind"] == "model"]
    tokens = ("input_tokens", "output_tokens", "cache_read_tokens")
    return {
        "model_calls": len(models),
        "tool_calls": sum(call["kind"] == "tool" for call in calls),
        "failed_calls": sum(call["failed"] for call in calls),
        **{name: sum_of_known(call[name] for call in models) for name in tokens},
        "cost_usd": sum_of_known(call["cost_usd"] for call in calls),
        "calls_without_cost": sum(call["kind"] != "tool" and call["cost_usd"] is None for call in calls),
    }


def sum_of_known(amounts: Iterable[float | None]) -> float | None:
    """None if none is known. Counts stay whole numbers, and costs are added without a growing rounding error."""
    known = [amount for amount in amounts if amount is not None and not math.isnan(amount)]
    if not known:
        return None
    return sum(known) if all(isinstance(amount, int) for amount in known) else math.fsum(known)
