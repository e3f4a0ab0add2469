"""The `calls` table: a row for every span that could be a call, of which one per real call is `counted`."""

from typing import Any

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.table import Table, picked
from ...pipeline.texts import TEXT, Column, Texts
from ...pipeline.traces import any_record
from ...pipeline.vocabulary import FIELDS, NUMBER, TOKEN_COUNTS, Kind, Slot
from .duplicates import TOTAL, find_groups
from .tree import CLIENT, Tree, best, raised

_FACTS = (
    *TOKEN_COUNTS,
    "provider",
    "request_model",
    "response_model",
    "response_id",
    "provider_stop_reason",
    "stop_reason",
    "first_token_ms",
    "prompt_name",
    "prompt_version",
    "tool_name",
    "tool_call_id",
    "error_type",
    "business_outcome",
    "operation_id",
    "attempt_number",
    "agent_name",
    "session_id",
    "user_id",
)
_USAGE_STATUSES = ("", "ok", "total", "truncated", "partial", "missing")
_MAY_SUM_UP = (Kind.agent, Kind.chain, Kind.compaction, Kind.guardrail, Kind.evaluation, Kind.memory)


def find_calls(batch: Batch, tree: Tree) -> tuple[Table, Column]:
    """The calls, and each one's row in `records`."""
    records = batch.records
    is_call = tree.is_a(Kind.model, Kind.embedding, Kind.tool)
    has_usage = ~(np.isnan(records.get("input_tokens", NUMBER)) & np.isnan(records.get("output_tokens", NUMBER)))
    is_sum = has_usage & tree.is_a(*_MAY_SUM_UP)
    rows = np.flatnonzero(is_call | is_sum)
    row_of_record = np.full(len(batch) + 1, -1)
    row_of_record[rows] = np.arange(len(rows))
    calls = facts_of(batch, rows).having(
        is_root=records["parent_span_id"][rows] == 0,
        kind=np.where(is_sum[rows], np.uint8(Kind.model), tree.kind[rows]),
    )
    calls = _with_logs(batch, tree, calls, np.where(np.append(is_call, False), row_of_record, -1))

    is_tool = calls["kind"] == int(Kind.tool)
    evidence = calls.having(
        outer=row_of_record[_enclosing(batch, tree, is_call)[rows]],
        id=np.where(is_tool, calls["tool_call_id"], calls["response_id"]),
        subject=np.where(is_tool, calls["tool_name"], calls["request_model"]),
        # A sum is matched with no call.
        kind=tree.kind[rows],
    )
    group = find_groups(batch.texts, evidence)
    if is_sum.any():
        group[(is_sum & ~_stands_alone(batch, tree, is_sum))[rows]] = TOTAL
    calls = _merged(batch, tree, calls, rows, group)
    return calls.having(usage_status=usage_status(batch, calls, rows, is_sum[rows] | (group == TOTAL))), rows


def facts_of(batch: Batch, rows: Column) -> Table:
    """What these records say of their calls."""
    records = batch.records
    return Table(
        **{name: records[name][rows] for name in ("trace", "span_id", "start", "end", "service", "scope")},
        **{name: picked(records.get(name, FIELDS[name].dtype), rows) for name in (*_FACTS, "failed")},
        service_version=batch.map_origin("resource", _service_version, TEXT)[rows],
    )


def _with_logs(batch: Batch, tree: Tree, calls: Table, call_of_record: Column) -> Table:
    """With what only the logs of each call's span know."""
    rows = np.flatnonzero(~batch.is_span & (call_of_record[tree.parent] >= 0))
    if not len(rows):
        return calls
    logs, heirs = batch.records.take(rows), call_of_record[tree.parent[rows]]
    # A call that is reported under a tool's span is another one, such as a sub-agent's.
    reports_call = ~np.isnan(logs.get("logged_call_ms", NUMBER))
    own = ~reports_call | (calls["kind"][heirs] != int(Kind.tool))
    # The report has the provider's whole count, where the span may leave out reasoning.
    output_tokens = calls["output_tokens"].copy()
    np.fmax.at(output_tokens, heirs[own & reports_call], logs.get("output_tokens", NUMBER)[own & reports_call])
    return _completed(batch.texts, calls.having(output_tokens=output_tokens), heirs[own], logs.take(own))


def _service_version(resource: dict[str, Any]) -> str:
    return str(resource["attributes"].get("service.version") or "")


def _enclosing(batch: Batch, tree: Tree, is_call: Column) -> Column:
    """For each call span, the nearest one around it that may record the same call, or -1."""
    # What a tool or an agent calls is not the call that led to that tool or agent.
    outer = tree.nearest_above(is_call | tree.is_a(Kind.agent))
    outer[~(is_call & np.append(is_call, False)[outer])] = -1
    # Unless the span above is no call at all: it only looks like one because it sums up those below.
    is_model = tree.is_a(Kind.model)
    if is_model[tree.parent[tree.parent >= 0]].any():
        above = tree.nearest_above(is_model)
        inner = np.flatnonzero(is_model & (above >= 0))
        sums_up = (np.bincount(above[inner], minlength=len(batch)) > 1) | (batch.records["stop_reason"] == 0)
        for tokens in (batch.records["input_tokens"], batch.records["output_tokens"]):
            sums_up &= tokens == np.bincount(above[inner], np.nan_to_num(tokens[inner]), len(batch))
        inner = inner[sums_up[above[inner]]]
        outer[inner] = above[inner]
    return outer


def _stands_alone(batch: Batch, tree: Tree, is_sum: Column) -> Column:
    """Where an agent's total is all that is known of its model calls, as of a hosted agent, it counts as one."""
    records = batch.records
    is_model = tree.is_a(Kind.model, Kind.embedding)
    covers_another = np.zeros(len(batch) + 1, bool)
    covers_another[tree.parent[raised(tree.parent, is_sum | is_model, np.maximum)]] = True
    # An agent in the same process may have its calls beside it, if the context was lost on the way.
    trace_has_models = any_record(batch, is_model)
    return ~covers_another[:-1] & ((records["span_kind"] == CLIENT) | ~trace_has_models[records["trace"]])


def _merged(batch: Batch, tree: Tree, calls: Table, rows: Column, group: Column) -> Table:
    """With one span of each group counted, and given what only the others know."""
    everyone = np.arange(len(calls))
    if (group == everyone).all():
        return calls.having(counted=np.ones(len(calls), bool), duplicate_of=np.zeros(len(calls), np.uint64))
    members = np.flatnonzero(group != TOTAL)
    # The span with the messages is the one to look at. Failing that, it is the outermost.
    has_content = tree.holds(Slot.INPUT, Slot.ARGUMENTS)[rows]
    merit = (has_content * len(batch) - tree.depth[rows])[members]
    survivor = np.full(len(calls), -1)
    survivor[members] = members[best(group[members], merit, len(calls))[group[members]]]
    copies = np.flatnonzero((survivor >= 0) & (survivor != everyone))
    heirs, copied = survivor[copies], calls.take(copies)
    duplicate_of = np.zeros(len(calls), np.uint64)
    duplicate_of[copies] = calls["span_id"][heirs]
    # The largest count is the right one: others leave out the cache, or write 0 for what they do not see.
    largest = {name: calls[name].copy() for name in (*TOKEN_COUNTS, "failed")}
    for name, column in largest.items():
        np.fmax.at(column, heirs, copied[name])
    calls = _completed(batch.texts, calls.having(**largest), heirs, copied)
    return calls.having(counted=survivor == everyone, duplicate_of=duplicate_of)


def _completed(texts: Texts, calls: Table, heirs: Column, donors: Table) -> Table:
    """With what is unknown of each call in `heirs` taken from the first of its donors that knows it."""
    if not len(heirs):
        return calls
    columns = {}
    for name in _FACTS:
        column, given = calls[name].copy(), donors.get(name, FIELDS[name].dtype)
        better = (
            np.isnan(column[heirs]) & ~np.isnan(given)
            if column.dtype == NUMBER
            else (column[heirs] == 0) & (given != 0)
        )
        if name == "response_model":
            # Some libraries repeat the requested name when they do not see the answer's.
            requested = calls["request_model"][heirs]
            better |= (column[heirs] == requested) & (given != 0) & (given != requested)
        elif name == "stop_reason":
            better |= texts.map(given, "tool_call".__eq__, bool)
        picked = np.flatnonzero(better)[::-1]
        column[heirs[picked]] = given[picked]
        columns[name] = column
    return calls.having(**columns)


def usage_status(batch: Batch, calls: Table, rows: Column, is_total: Column) -> Column:
    has_input = ~np.isnan(calls["input_tokens"])
    has_output = ~np.isnan(calls["output_tokens"])
    complete = has_input & (has_output | (calls["kind"] == int(Kind.embedding)))
    cases = [
        calls["kind"] == int(Kind.tool),
        complete & ~is_total,
        is_total & (has_input | has_output),
        batch.records["dropped_attributes"][rows] > 0,
        has_input | has_output,
    ]
    return batch.texts.add(_USAGE_STATUSES)[np.select(cases, range(len(cases)), len(cases))].astype(TEXT)
