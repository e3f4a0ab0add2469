"""Two periods or versions, compared by the totals of their calls, which sampling does not touch."""

from math import isfinite
from typing import Any

import msgspec

from ...pipeline.context_sources import CONTEXT_SOURCES
from ...pipeline.errors import UserError
from ..run import open_run
from ..store import Store
from ..transcript import read_transcript
from ..transcript.differences import Difference, difference
from .causes import Cause, find_causes
from .selection import SYSTEM_DIGEST, Selection, parse_selection
from .totals import Change, change

_MOST_VARIANTS = 5
_FEWEST_RUNS = 10
_MODEL, _TOOL = "kind = 'model'", "kind = 'tool'"
_COUNTED = f"{_MODEL} AND coalesce(input_tokens, output_tokens) IS NOT NULL"
_TOKENS = f"sumIf(ifNull(input_tokens, 0) + ifNull(output_tokens, 0), {_COUNTED})"

_OF_CALLS = {
    "runs": "uniqExact(trace_id)",
    "model_calls": f"countIf({_MODEL})",
    "tool_calls": f"countIf({_TOOL})",
    "input_tokens": f"sumIf(input_tokens, {_MODEL})",
    "output_tokens": f"sumIf(output_tokens, {_MODEL})",
    "cost_usd": "sum(cost_usd)",
    "calls_without_tokens": f"countIf({_MODEL} AND NOT failed AND input_tokens IS NULL)",
    "calls_without_cost": f"countIf({_COUNTED} AND cost_usd IS NULL)",
    # A run whose tokens or cost are unknown must not pass for a free one.
    "tokens_per_run": f"{_TOKENS} / uniqExactIf(trace_id, {_COUNTED})",
    "cost_per_run": "sum(cost_usd) / uniqExactIf(trace_id, cost_usd IS NOT NULL)",
    "model_calls_per_run": f"countIf({_MODEL}) / uniqExact(trace_id)",
    "tool_calls_per_run": f"countIf({_TOOL}) / uniqExact(trace_id)",
    "tokens_per_call": f"{_TOKENS} / countIf({_COUNTED})",
    "input_tokens_per_call": f"avgIf(input_tokens, {_MODEL})",
    "output_tokens_per_call": f"avgIf(output_tokens, {_MODEL})",
    "cache_read_share": f"sumIf(cache_read_tokens, {_MODEL}) / sumIf(input_tokens, {_MODEL})",
    "model_error_rate": f"avgIf(toUInt8(failed), {_MODEL})",
    "tool_error_rate": f"avgIf(toUInt8(failed), {_TOOL})",
    "model_p50_ms": f"quantileExactInclusiveIf(0.5)(duration_ms, {_MODEL})",
    "model_p95_ms": f"quantileExactInclusiveIf(0.95)(duration_ms, {_MODEL})",
    "first_token_p95_ms": f"quantileExactInclusiveIf(0.95)(first_token_ms, {_MODEL})",
    "tool_p95_ms": f"quantileExactInclusiveIf(0.95)(duration_ms, {_TOOL})",
    **{f"context_{source}": f"avg(context_{source})" for source in CONTEXT_SOURCES},
}
_OF_RUNS = {
    "run_error_rate": "avg(toUInt8(has_error))",
    "run_p50_ms": "quantileExactInclusive(0.5)(duration_ms)",
    "run_p95_ms": "quantileExactInclusive(0.95)(duration_ms)",
}
_VARIANTS = {
    "model": "coalesce(response_model, request_model)",
    "prompt_version": "prompt_version",
    "service_version": "service_version",
    "system": SYSTEM_DIGEST,
}


class Variant(msgspec.Struct):
    value: str
    share: float
    """Of the side's model calls that have any."""


class Group(msgspec.Struct):
    selection: Selection
    variants: dict[str, list[Variant]]
    """The commonest values of model, prompt_version, service_version and system (the system prompt's digest)."""


class Drift(msgspec.Struct):
    a: Group
    b: Group
    metrics: dict[str, Change]
    """Those named in `_OF_CALLS` and `_OF_RUNS`. A `context_*` is tokens a model call."""
    causes: list[Cause]
    """Of the change in `tokens_per_run`, the largest first."""
    system_prompt: Difference | None
    """Where the commonest system prompts of the two differ, if they do and both are still stored."""
    notes: list[str]


def drift(store: Store, a: str, b: str, where: str = "") -> Drift:
    """`a` and `b` are selections, such as `prompt_version=3` or `14d..7d`. `where` narrows both."""
    selections = [parse_selection(",".join(filter(None, (text, where)))) for text in (a, b)]
    ours, theirs = (_measure(store, selection) for selection in selections)
    metrics = {name: change(ours[name], theirs[name]) for name in ours}
    groups = [Group(selection, _variants(store, selection)) for selection in selections]
    digests = [next((variant.value for variant in group.variants["system"]), None) for group in groups]
    prompts = [None, None]
    if all(digests) and digests[0] != digests[1]:
        prompts = [_system_prompt(store, *pair) for pair in zip(selections, digests, strict=True)]
    return Drift(
        *groups,
        metrics=metrics,
        causes=find_causes(metrics, *digests),
        system_prompt=difference("system_prompt", "", *prompts) if all(prompts) else None,
        notes=_notes("A", selections[0], ours) + _notes("B", selections[1], theirs),
    )


def _measure(store: Store, selection: Selection) -> dict[str, Any]:
    calls, parameters = selection.query()

    def measured(metrics: dict[str, str], source: str) -> dict[str, Any]:
        # One array, since an alias would shadow the column of the same name.
        columns = ", ".join(f"ifNull(toFloat64({sql}), nan)" for sql in metrics.values())
        (row,) = store.rows(f"SELECT [{columns}] AS found FROM {source}", **parameters)
        return {name: value if isfinite(value) else None for name, value in zip(metrics, row["found"], strict=True)}

    found = measured(_OF_CALLS, calls)
    if not found["runs"]:
        raise UserError(f"No stored call matches {selection.text!r}.")
    return found | measured(_OF_RUNS, f"trace_heads WHERE trace_id IN (SELECT trace_id FROM {calls})")


def _variants(store: Store, selection: Selection) -> dict[str, list[Variant]]:
    calls, parameters = selection.query()
    pairs = ", ".join(f"('{name}', {column})" for name, column in _VARIANTS.items())
    query = f"""
        SELECT pair.1 AS name, pair.2 AS value, count() / sum(count()) OVER (PARTITION BY name) AS share
        FROM {calls} ARRAY JOIN [{pairs}] AS pair WHERE {_MODEL} AND value IS NOT NULL
        GROUP BY name, value ORDER BY share DESC, value LIMIT {_MOST_VARIANTS} BY name
    """
    rows = store.rows(query, **parameters)
    return {name: [Variant(row["value"], row["share"]) for row in rows if row["name"] == name] for name in _VARIANTS}


def _system_prompt(store: Store, selection: Selection, digest: str | None) -> str | None:
    calls, parameters = selection.query()
    query = f"""
        SELECT trace_id, span_id FROM {calls}
        WHERE {SYSTEM_DIGEST} = {{digest:String}} AND trace_id IN (SELECT trace_id FROM trace_heads WHERE kept)
        ORDER BY start_time DESC LIMIT 1
    """
    for call in store.rows(query, digest=digest, **parameters):
        for step in read_transcript(open_run(store, call["trace_id"])).steps:
            if step.span_id == call["span_id"] and step.prompt:
                return "\n".join(item.text for item in step.prompt.items if item.role == "system")
    return None


def _notes(label: str, selection: Selection, measured: dict[str, Any]) -> list[str]:
    notes = []
    if selection.reads_spans:
        notes.append(f"{label} is selected by an attribute, so it leaves out runs that were sampled out.")
    if measured["runs"] < _FEWEST_RUNS:
        notes.append(f"{label} has fewer than {_FEWEST_RUNS} runs, so a difference may be chance.")
    for name, lack in (("calls_without_tokens", "token counts"), ("calls_without_cost", "known price")):
        if measured[name]:
            notes.append(
                f"{label}: {measured[name]:,.0f} of {measured['model_calls']:,.0f} model calls have no {lack}."
            )
    return notes
