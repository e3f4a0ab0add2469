"""Each policy as a function from traces to thresholds.

A share answers with its threshold, and a plain rule with ALWAYS or NEVER. So `and` is a maximum, a
list of policies is a minimum, and the chance with which a trace was kept is known at the end.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import re2
from xxhash import xxh3_64_intdigest

from ...pipeline.batch import Batch
from ...pipeline.ottl import evaluate
from ...pipeline.ottl.converters import as_number
from ...pipeline.sampling import ALWAYS, NEVER, threshold_of
from ...pipeline.table import mix
from ...pipeline.texts import Column
from ...pipeline.traces import any_record
from . import measures
from .budget import Budget
from .memory import Memory
from .options import Attribute, Bounds, OttlCondition, Score, Share, TraceState
from .percentile import is_slow
from .settings import Composite, Policy

_SAMPLED = 1


class Candidates(NamedTuple):
    batch: Batch
    randomness: Column
    wanted: Column
    """The traces whose fate is still open. Budgets are spent on these alone."""


Rule = Callable[[Candidates], Column]
Test = Callable[[Batch], Column]


def rule_of(policy: Policy, memory: Memory) -> Rule:
    options = policy.options
    match policy.type:
        case "head" | "probabilistic":
            return share(options)
        case "and" | "drop":
            return _all_of([rule_of(each, memory) for each in getattr(options, f"{policy.type}_sub_policy")])
        case "not":
            inner = rule_of(options.not_sub_policy, memory)
            return lambda traces: _certain(inner(traces) > traces.randomness)
        case "rate_limiting":
            spans = Budget(options.spans_per_second, options.burst_capacity)
            return lambda traces: _certain(spans.spend(traces.batch.traces["span_count"], traces.wanted))
        case "bytes_limiting":
            size = Budget(options.bytes_per_second, options.burst_capacity)
            return lambda traces: _certain(size.spend(measures.size_in_bytes(traces.batch), traces.wanted))
        case "composite":
            return _composite(options, memory)
    test = _test_of(policy, memory)
    return lambda traces: _certain(test(traces.batch))


def share(options: Share, after_head: float = 0) -> Rule:
    threshold = threshold_of(after_head + (1 - after_head) * options.sampling_percentage / 100)
    if not options.hash_salt:
        return lambda traces: np.full(len(traces.randomness), threshold)
    salt = xxh3_64_intdigest(options.hash_salt.encode())
    return lambda traces: _certain(mix(traces.randomness.astype(np.uint64) ^ np.uint64(salt)) >> 8 >= threshold)


def _test_of(policy: Policy, memory: Memory) -> Test:
    options = policy.options
    match policy.type:
        case "always_sample":
            return lambda batch: np.ones(len(batch.traces), bool)
        case "error":
            return lambda batch: batch.traces["has_error"]
        case "status_code":
            codes = [("UNSET", "OK", "ERROR").index(code) for code in options.status_codes]
            return lambda batch: any_record(batch, batch.is_span & np.isin(batch.records["status"], codes))
        case "latency":
            return _within(
                Bounds(min=options.threshold_ms, max=options.upper_threshold_ms or np.inf), measures.duration_ms
            )
        case "latency_percentile":
            key = f"{policy.name} {options.percentile}"
            return lambda batch: is_slow(batch, options, memory.durations.setdefault(key, {}))
        case "span_count":
            bounds = Bounds(min=options.min_spans, max=options.max_spans or np.inf)
            return _within(bounds, lambda batch: batch.traces["span_count"])
        case "cost":
            return _within(options, lambda batch: measures.total(batch, "cost_usd"))
        case "tokens":
            return _within(options, lambda batch: measures.total(batch, "input_tokens", "output_tokens"))
        case "steps":
            return _within(options, lambda batch: measures.total(batch, "model_calls", "tool_calls"))
        case "repeated_tool_calls":
            return _within(options, measures.most_repeats_of_a_tool_call)
        case "score":
            return lambda batch: _has_score(batch, options)
        case "trace_state":
            return lambda batch: _has_trace_state(batch, options)
        case "trace_flags":
            return lambda batch: any_record(batch, batch.is_span & (batch.records["flags"] & _SAMPLED != 0))
        case "ottl_condition":
            return lambda batch: _meets_a_condition(batch, options)
        case "string_attribute" if options.enabled_regex_matching:
            patterns = [re2.compile(pattern) for pattern in options.values]
            return _attribute(options, lambda text: any(pattern.search(text) for pattern in patterns))
        case "string_attribute":
            return _attribute(options, set(options.values).__contains__)
        case "numeric_attribute":
            low, high = options.min_value, options.max_value
            return _attribute(options, lambda text: (n := as_number(float, text)) is not None and low <= n <= high)
        case "boolean_attribute":
            return _attribute(options, str(options.value).lower().__eq__)
    raise AssertionError(policy.type)


def _certain(matches: Column) -> Column:
    return np.where(matches, ALWAYS, NEVER)


def _within(bounds: Bounds, measure: Callable[[Batch], Column]) -> Test:
    return lambda batch: ((values := measure(batch)) >= bounds.min) & (values <= bounds.max)


def _attribute(options: Attribute, matches: Callable[[str], bool]) -> Test:
    return lambda batch: measures.any_attribute(batch, options.key, matches) != options.invert_match


def _has_score(batch: Batch, options: Score) -> Column:
    found = np.zeros(len(batch.traces), bool)
    if scores := batch.derived.get("scores"):
        named = batch.texts.map(scores["name"], lambda name: options.name in (None, name), bool)
        found[scores["trace"][named & (scores["value"] >= options.min) & (scores["value"] <= options.max)]] = True
    return found


def _has_trace_state(batch: Batch, options: TraceState) -> Column:
    wanted = {f"{options.key}={value}" for value in options.values}

    def matches(state: str) -> bool:
        return any(member.strip() in wanted for member in state.split(","))

    return any_record(batch, batch.texts.map(batch.records["trace_state"], matches, bool))


def _meets_a_condition(batch: Batch, options: OttlCondition) -> Column:
    spans, events = evaluate(options.span, batch, len(batch)), evaluate(options.spanevent, batch, len(batch.events))

    def any_of(span_mask: Column, event_mask: Column) -> Column:
        has_event = np.bincount(batch.events["record"][event_mask], minlength=len(batch)) > 0
        return any_record(batch, batch.is_span & (span_mask | has_event))

    met = any_of(spans.met, events.met)
    return met & ~any_of(spans.failed, events.failed) if options.error_mode == "propagate" else met


def _all_of(rules: list[Rule]) -> Rule:
    def rule(traces: Candidates) -> Column:
        threshold = np.full(len(traces.wanted), ALWAYS)
        for each in rules:
            still_wanted = traces.wanted & (traces.randomness >= threshold)
            threshold = np.maximum(threshold, each(traces._replace(wanted=still_wanted)))
        return threshold

    return rule


def _composite(options: Composite, memory: Memory) -> Rule:
    percents = {allocation.policy: allocation.percent for allocation in options.rate_allocation}
    order = {name: place for place, name in enumerate(options.policy_order)}
    policies = sorted(options.composite_sub_policy, key=lambda policy: order.get(policy.name, len(order)))
    rate = options.max_total_spans_per_second / 100
    members = [(rule_of(p, memory), Budget(rate * percents.get(p.name, 100 / len(policies)))) for p in policies]

    def rule(traces: Candidates) -> Column:
        undecided, kept = traces.wanted, np.zeros(len(traces.wanted), bool)
        for member, budget in members:
            matches = undecided & (traces.randomness >= member(traces._replace(wanted=undecided)))
            kept |= budget.spend(traces.batch.traces["span_count"], matches)
            undecided = undecided & ~matches
        return _certain(kept)

    return rule
