"""The `app.agent.*` fields that the rules read. A value of the wrong type counts as absent."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ...pipeline.batch import OWN
from ...pipeline.content import HOLE
from ...pipeline.values import ValueType, read
from ..conversation.loose_json import as_text, parsed
from .spans import Spans

FORWARDED_EDGE = "spanmill.edge.type"
"""Marks a link that an earlier Spanmill made of an edge, which is derived again here."""

_NAMESPACE = "app.agent."
_READ = {
    "approval.": "request_id decision arguments_modified changed_fields "
    "original_arguments_hash approved_arguments_hash",
    "claim.": "id support_status evidence_chunk_ids",
    "compaction.": "id dropped",
    "delegation.": "id child_agent failure.type",
    "handoff.": "to_agent accepted",
    "mcp.": "name client_span_id server_span_id",
    "memory.": "record.id record.expires_at record.user_id filter.decision filter.reason injected_count "
    "injection.id injection.model_span_id",
    "merge.": "id input_result_ids selected_result_ids rejected_result_ids",
    "model.": "operation_id fallback.from fallback.to",
    "prompt.": "template_hash",
    "rerank.": "candidate.pre_rank candidate.post_rank output_count",
    "resume.": "id previous_trace_id source_checkpoint_id state_validation.status",
    "retrieval.": "candidate.chunk_id candidate.filter_decision candidate.filter_reason candidate.rank_before_filter "
    "selected_chunk_ids selected_count selection.id failure.type failure.stage",
    "system_prompt.": "version hash",
    "task.": "goal_hash constraint_set_hash",
    "tool.": "operation_id side_effect.class idempotency_key arguments.raw_hash validation.coerced_fields "
    "validation.defaulted_fields description.version description.hash schema.version schema.hash "
    "discovery.exposed_tools discovery.filtered_tools result.truncated",
    "tool_result.": "injected_into_model_span_id truncated_before_injection injected_token_count",
}
_KEYS = {_NAMESPACE + family + name for family, names in _READ.items() for name in names.split()}
_KEYS |= {"gen_ai.conversation.compacted", FORWARDED_EDGE}


class Statement(NamedTuple):
    """What a span says in its own attributes, or about one item in an event, a link or a log."""

    row: int
    item: int
    fields: dict[str, Any]
    """By key, less the namespace."""

    def text(self, key: str) -> str:
        return as_text(self.fields.get(key))

    def texts(self, key: str) -> list[str]:
        items = parsed(self.fields.get(key))
        return [as_text(item) for item in items] if isinstance(items, list) else []

    def number(self, key: str) -> float | None:
        return value if type(value := self.fields.get(key)) in (int, float) else None

    def flag(self, key: str) -> bool:
        return self.fields.get(key) in (True, "true")


class Declared:
    def __init__(self, spans: Spans) -> None:
        self._by_key: defaultdict[str, list[Statement]] = defaultdict(list)
        self._by_place: dict[tuple[int, int], Statement] = {}
        batch = spans.batch
        if _KEYS.isdisjoint(batch.keys.values()):
            return
        found = batch.attributes.take(batch.key_mask(_KEYS.__contains__))
        record = found["record"]
        span = np.where(batch.is_span[record], record, spans.parent[record])
        found = found.having(span=span).take((span >= 0) & spans.kept[span])
        texts = batch.texts.bytes_of(found["value"])
        rows = list(zip(*(found[name].tolist() for name in ("span", "record", "item", "key", "type")), strict=True))
        for index, (span, record, item, key_id, kind) in enumerate(rows):
            if kind == ValueType.PIECE:
                continue
            text = texts[index]
            while index + 1 < len(rows) and rows[index + 1][-1] == ValueType.PIECE:
                index += 1
                text = text.replace(HOLE, texts[index], 1)
            key = batch.keys[key_id].removeprefix(_NAMESPACE)
            statement = self._by_place.setdefault((record, item), Statement(span, item, {}))
            statement.fields[key] = read(kind, text)
            self._by_key[key].append(statement)

    def having(self, *keys: str) -> list[Statement]:
        """The statements that have any of `keys`, in the order of their spans."""
        distinct = {id(statement): statement for key in keys for statement in self._by_key.get(key, ())}
        return sorted(distinct.values(), key=lambda statement: statement[:2])

    def on(self, row: int, item: int = OWN) -> Statement:
        return self._by_place.get((row, item)) or Statement(row, item, {})
