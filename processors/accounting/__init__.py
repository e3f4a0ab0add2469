"""Counts each model and tool call once, prices it, and sums up each trace."""

import numpy as np
from pydantic import Field

from ...pipeline.batch import Batch
from ...pipeline.components import Context
from ...pipeline.settings import Settings
from ...pipeline.table import Table
from ...pipeline.texts import TEXT, Column
from ...pipeline.traces import any_record, is_believable
from ...pipeline.vocabulary import Kind
from .attribution import attribute_context
from .calls import find_calls
from .failure import with_hidden_failures
from .logged_calls import find_logged_calls
from .pricing import PriceOverride, Prices
from .roles import phases, with_roles
from .scores import find_scores, times_without_afterthoughts
from .tree import Tree


class AccountingConfig(Settings):
    prices: list[PriceOverride] = Field(default_factory=list)
    """Prices of your own, which come before the built-in list."""


class Accounting:
    """Derives `calls`, `logged_calls` and `scores`, and adds totals to `traces`. docs/accounting.md has the rules."""

    Config = AccountingConfig

    def __init__(self, config: AccountingConfig, context: Context) -> None:
        self._prices = Prices(config.prices)

    def process_traces(self, batch: Batch) -> Batch:
        tree, logged = Tree(batch), find_logged_calls(batch, self._prices)
        batch = with_roles(with_hidden_failures(batch, tree), tree)
        calls, rows = find_calls(batch, tree)
        traces = batch.traces.having(has_error=any_record(batch, batch.records["failed"]))
        for name in ("session_id", "user_id", "agent_name"):
            ids = batch.records.get(name, TEXT)
            traces = traces.having(**{name: tree.outermost(ids)})
            inherited = np.where(calls[name], calls[name], tree.inherit(ids)[rows])
            # Session and user are the whole trace's, but a call outside any agent is no agent's.
            fallback = 0 if name == "agent_name" else traces[name][calls["trace"]]
            calls = calls.having(**{name: np.where(inherited, inherited, fallback).astype(TEXT)})
        calls = calls.having(phase=phases(batch, tree, calls, rows), **self._prices.cost(batch.texts, calls))
        calls = calls.having(**attribute_context(batch, calls, rows))
        traces = traces.having(**_totals(calls, len(traces)), **times_without_afterthoughts(batch))
        calls = calls.having(trace_start=np.where(is_believable(calls["start"]), 0, traces["start"][calls["trace"]]))
        return batch.deriving(traces=traces, calls=calls, scores=find_scores(batch), **logged)


def _totals(calls: Table, trace_count: int) -> dict[str, Column]:
    """Tokens are those of model calls. Cost includes embeddings."""
    counted, trace = calls["counted"], calls["trace"]
    model = counted & (calls["kind"] == int(Kind.model))

    def total(name: str, among: Column) -> Column:
        known = np.flatnonzero(among & ~np.isnan(calls[name]))
        sums = np.bincount(trace[known], calls[name][known], trace_count)
        return np.where(np.bincount(trace[known], minlength=trace_count), sums, np.nan)

    return {
        "model_calls": np.bincount(trace[model], minlength=trace_count),
        "tool_calls": np.bincount(trace[counted & (calls["kind"] == int(Kind.tool))], minlength=trace_count),
        "input_tokens": total("input_tokens", model),
        "output_tokens": total("output_tokens", model),
        "cost_usd": total("cost_usd", counted),
    }
