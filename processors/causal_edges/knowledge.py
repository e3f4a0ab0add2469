"""Retrieval and memory: what reached a model, what was lost on the way, and what should not have been there."""

from collections import defaultdict
from typing import Any

from ...pipeline.timestamps import nanoseconds
from ...pipeline.vocabulary import Kind, Slot
from ..conversation.loose_json import as_text, first_of
from ..conversation.passages import find_passages
from .declared import Statement
from .inquiry import Inquiry
from .ledger import Edge, Evidence, Finding, Severity

_KEPT_OUT = ("rejected", "dropped", "filtered", "excluded", "denied")
_RIGHTLY_FILTERED = ("acl_denied", "duplicate", "wrong_tenant", "unsafe_content")
_CANDIDATE = "retrieval.candidate."


def follow_knowledge(inquiry: Inquiry) -> None:
    injected = _follow_content(inquiry)
    _follow_declared_injections(inquiry, injected)
    _check_declared_chunks(inquiry)
    _check_claims(inquiry)


def _follow_content(inquiry: Inquiry) -> set[int]:
    """Returns the rows of the spans whose documents were found in an input."""
    spans, ledger = inquiry.spans, inquiry.ledger
    arrived: defaultdict[int, set[str]] = defaultdict(set)
    for source, document, model, _ in find_passages(spans.conversations, inquiry.models):
        if document.content in arrived[source]:
            continue
        arrived[source].add(document.content)
        is_memory = spans.kind[source] == Kind.memory
        kind = Edge.memory_injected if is_memory else Edge.retrieved_into
        if spans.enclosing(source, Kind(spans.kind[source])) < 0:
            ledger.edge(source, model, kind, Evidence.observed, "document text")
        if is_memory:
            owner = first_of(document.metadata, ("user_id", "userId"))
            _check_memory(inquiry, source, document.id, document.metadata.get("expires_at"), as_text(owner))
    for source, contents in arrived.items():
        if spans.kind[source] != Kind.memory and spans.enclosing(source, Kind(spans.kind[source])) < 0:
            # A pipeline fetches more than it means to use, so only the loss of its best chunk is worth a word.
            best = spans.conversations.documents_of(source)[0]
            if best.content and best.content not in contents:
                detail = "it ranked first, and only chunks below it reached a model"
                ledger.finding(source, Finding.chunk_lost, Severity.info, best.id, detail)
    return set(arrived)


def _follow_declared_injections(inquiry: Inquiry, injected: set[int]) -> None:
    spans, declared, ledger = inquiry.spans, inquiry.declared, inquiry.ledger

    def join_to_next_model(row: int, kind: Edge) -> None:
        if row not in injected and spans.kind[row] != Kind.model:
            for model in spans.after(row, inquiry.models, 1):
                if not spans.conversations.texts_of(row, Slot.DOCUMENTS) or model not in inquiry.steps:
                    ledger.edge(row, model, kind, Evidence.strongly_supported, "the next model call")

    key = "memory.injection.model_span_id"
    for statement in declared.having(key, "memory.injection.id", "memory.injected_count"):
        if statement.number("memory.injected_count") == 0:
            continue
        if (model := inquiry.span_named(statement.text(key), statement.row)) is None:
            join_to_next_model(statement.row, Edge.memory_injected)
        else:
            ledger.edge(
                statement.row, inquiry.call_at(model), Edge.memory_injected, Evidence.observed, "app.agent." + key
            )
        injected.add(statement.row)
    for record in declared.having("memory.record.expires_at", "memory.record.user_id"):
        kept_out = record.text("memory.filter.reason") or record.text("memory.filter.decision") in _KEPT_OUT
        if record.row in injected and not kept_out:
            expires_at, owner = record.fields.get("memory.record.expires_at"), record.text("memory.record.user_id")
            _check_memory(inquiry, record.row, record.text("memory.record.id"), expires_at, owner)
    for statement in declared.having("retrieval.selected_count", "retrieval.selected_chunk_ids"):
        if statement.number("retrieval.selected_count") or statement.texts("retrieval.selected_chunk_ids"):
            join_to_next_model(statement.row, Edge.retrieved_into)


def _check_memory(inquiry: Inquiry, row: int, memory_id: str, expires_at: Any, owner: str) -> None:
    spans = inquiry.spans
    if (expiry := nanoseconds(expires_at)) is not None and expiry < spans.start.item(row):
        detail = "its expiry lies before the recall"
        inquiry.ledger.finding(row, Finding.memory_expired, Severity.error, memory_id, detail)
    user = next(filter(None, (spans.text("user_id", near) for near in (row, *spans.ancestors(row)))), "")
    if owner and user and owner != user:
        detail = "its user id is not the run's"
        inquiry.ledger.finding(row, Finding.memory_of_other_user, Severity.error, memory_id, detail)


def _check_declared_chunks(inquiry: Inquiry) -> None:
    declared, ledger = inquiry.declared, inquiry.ledger
    for candidate in declared.having(_CANDIDATE + "chunk_id"):
        if lost := _loss(candidate, declared.on(candidate.row)):
            ledger.finding(candidate.row, Finding.chunk_lost, lost[0], candidate.text(_CANDIDATE + "chunk_id"), lost[1])
    for statement in declared.having("retrieval.failure.type"):
        stage = statement.text("retrieval.failure.stage") or "an unnamed stage"
        detail = f"{statement.text('retrieval.failure.type')} at {stage}"
        ledger.finding(statement.row, Finding.chunk_lost, Severity.warning, "", detail)


def _loss(candidate: Statement, span: Statement) -> tuple[Severity, str] | None:
    """At which stage a candidate dropped out, if it did. Losing the best one is the likely fault."""
    before, after = (candidate.number(f"rerank.candidate.{which}_rank") for which in ("pre", "post"))
    rank = before if before is not None else candidate.number(_CANDIDATE + "rank_before_filter")
    reason = candidate.text(_CANDIDATE + "filter_reason")
    severity = Severity.warning if rank is not None and rank <= 1 and reason not in _RIGHTLY_FILTERED else Severity.info
    if reason or candidate.text(_CANDIDATE + "filter_decision") in _KEPT_OUT:
        return (
            severity,
            f"lost at {'selection' if reason == 'token_budget' else 'filter'}: {reason or 'no reason given'}",
        )
    places = span.number("rerank.output_count")
    if before is not None and after is not None and places is not None and before <= places < after:
        return severity, f"lost at rerank, where it fell from rank {before:g} to {after:g} and {places:g} were kept"
    selected = span.texts("retrieval.selected_chunk_ids")
    if selected and severity is Severity.warning and candidate.text(_CANDIDATE + "chunk_id") not in selected:
        return severity, "lost at selection, though it ranked first"
    return None


def _check_claims(inquiry: Inquiry) -> None:
    for claim in inquiry.declared.having("claim.support_status"):
        if (status := claim.text("claim.support_status")) in ("unsupported", "contradicted"):
            detail = f"it is {status}; it cites {', '.join(claim.texts('claim.evidence_chunk_ids')) or 'no chunk'}"
            inquiry.ledger.finding(claim.row, Finding.claim_unsupported, Severity.error, claim.text("claim.id"), detail)
