"""Joins a failed attempt to the one that took its place."""

from collections import defaultdict
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import numpy as np

from ...pipeline.vocabulary import Kind, Slot
from ..accounting.tree import CLIENT
from ..conversation.loose_json import as_text
from .comparing import same_arguments
from .inquiry import Inquiry
from .ledger import Edge, Evidence, Finding, Severity

_LOOKED_AHEAD = 32
_RETRIED_KINDS = (Kind.embedding, Kind.retrieval, Kind.rerank, Kind.memory)
_COMPARED_CHARACTERS, _SIMILAR = 200, 0.7


def join_attempts(inquiry: Inquiry) -> None:
    spans = inquiry.spans
    declared = _join_declared(inquiry)
    real = np.flatnonzero(spans.real)
    for row in real[spans.failed[real]].tolist():
        if row in declared:
            continue
        kind = spans.kind.item(row)
        if kind == Kind.tool:
            _retry_tool(inquiry, row)
        elif kind == Kind.model:
            _retry_model(inquiry, row)
        elif kind in _RETRIED_KINDS or spans.batch.records["span_kind"][row] == CLIENT:
            names, parents = spans.column("name"), spans.batch.records["parent_span_id"]
            sibling = next((r for r in spans.after(row, real, _LOOKED_AHEAD) if parents[r] == parents[row]), None)
            if sibling is not None and names[sibling] == names[row]:
                _join(inquiry, row, sibling, Evidence.strongly_supported, "the next sibling, of the same name")
    for statement in inquiry.declared.having("model.fallback.to"):
        given_up, taken = statement.text("model.fallback.from"), statement.text("model.fallback.to")
        _report_fallback(inquiry, inquiry.call_at(statement.row), given_up, taken)


def _join_declared(inquiry: Inquiry) -> set[int]:
    """Join the attempts of each declared operation, and return the rows of all."""
    spans = inquiry.spans
    operations: defaultdict[tuple[int, str, str], set[int]] = defaultdict(set)
    for key, kind in (("model.operation_id", Kind.model), ("tool.operation_id", Kind.tool)):
        for statement in inquiry.declared.having(key):
            if spans.kind[statement.row] == kind:
                operations[spans.trace[statement.row], key, statement.text(key)].add(statement.row)
    joined: set[int] = set()
    for (_, key, _), rows in operations.items():
        # The span of the whole operation encloses its attempts.
        attempts = sorted(rows.difference(above for row in rows for above in spans.ancestors(row)))
        for earlier, later in pairwise(attempts):
            _join(inquiry, earlier, later, Evidence.observed, "app.agent." + key)
            joined.add(earlier)
    return joined


def _retry_tool(inquiry: Inquiry, row: int) -> None:
    spans, failed = inquiry.spans, inquiry.steps.get(row)
    names, call_ids = spans.column("tool_name"), spans.column("tool_call_id")
    following = spans.after(row, inquiry.tools, _LOOKED_AHEAD)
    guess = None
    for later in following:
        if names[later] != names[row]:
            continue
        if call_ids[row] and call_ids[later] == call_ids[row]:
            return _join(inquiry, row, later, Evidence.observed, "call id")
        again = inquiry.steps.get(later)
        if failed and again and failed.requester and failed.requester is again.requester:
            continue  # Asked for together, so before the failure was known.
        if not failed or not again or failed.arguments is None or again.arguments is None:
            if later == following[0] and not _in_one_turn(inquiry, row, later):
                guess = later, Evidence.unknown, "the next call is of the same tool; arguments were not recorded"
        elif same_arguments(failed.arguments, again.arguments) and same_arguments(again.arguments, failed.arguments):
            return _join(inquiry, row, later, Evidence.strongly_supported, "same tool and arguments")
        elif later == following[0] and _similar(failed.arguments, again.arguments):
            guess = later, Evidence.strongly_supported, "the next call, of the same tool with amended arguments"
    return _join(inquiry, row, *guess) if guess else None


def _in_one_turn(inquiry: Inquiry, row: int, later: int) -> bool:
    """Whether two calls with ids of their own follow one model call, which so asked for both before either failed."""
    spans = inquiry.spans
    before_trace, before_row, before_later = inquiry.models.searchsorted([spans.first_row_of_trace(row), row, later])
    return before_trace < before_row == before_later and all(spans.column("tool_call_id")[[row, later]])


def _similar(one: Any, other: Any) -> bool:
    one, other = (
        " ".join(map(as_text, value.values() if isinstance(value, dict) else [value]))[:_COMPARED_CHARACTERS]
        for value in (one, other)
    )
    return one in other or SequenceMatcher(None, one, other, autojunk=False).ratio() >= _SIMILAR


def _retry_model(inquiry: Inquiry, row: int) -> None:
    spans = inquiry.spans
    parents = spans.batch.records["parent_span_id"]

    def last_input(model: int) -> list[int]:
        return spans.conversations.texts_of(model, Slot.INPUT)[-1:]

    asked = last_input(row)
    following = spans.after(row, inquiry.models, _LOOKED_AHEAD)
    if asked and (again := next((later for later in following if last_input(later) == asked), None)) is not None:
        _join(inquiry, row, again, Evidence.strongly_supported, "same input")
    elif following and parents[following[0]] == parents[row]:
        _join(inquiry, row, following[0], Evidence.unknown, "the next model call under the same parent")


def _join(inquiry: Inquiry, earlier: int, later: int, evidence: Evidence, detail: str) -> None:
    given_up, taken = (inquiry.spans.text("request_model", row) for row in (earlier, later))
    fell_back = inquiry.spans.kind.item(earlier) == Kind.model and given_up and taken and given_up != taken
    inquiry.ledger.edge(earlier, later, Edge.fell_back_to if fell_back else Edge.retried_by, evidence, detail)
    if fell_back and evidence is not Evidence.unknown:
        _report_fallback(inquiry, later, given_up, taken)


def _report_fallback(inquiry: Inquiry, row: int, given_up: str, taken: str) -> None:
    detail = f"{given_up or 'the first model'} was given up"
    inquiry.ledger.finding(row, Finding.fallback, Severity.info, taken, detail)
