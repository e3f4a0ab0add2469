"""Splits each model call's input tokens by where they came from. docs/messages.md has the method and its error."""

import numpy as np
from xxhash import xxh3_64_intdigest

from ...pipeline.batch import Batch
from ...pipeline.context_sources import CONTEXT_SOURCES
from ...pipeline.table import Table, examples, factorize, find
from ...pipeline.texts import Column
from ...pipeline.vocabulary import Kind, Slot
from ..conversation import Conversations, Part
from ..conversation.calls import originals
from ..conversation.conversations import is_sent, reading_codes
from ..conversation.loose_json import as_text
from ..conversation.passages import find_passages

_SYSTEM, _USER, _HISTORY, _TOOLS, _TOOL_RESULTS, _RETRIEVAL, _MEMORY = range(len(CONTEXT_SOURCES))
_SOURCE_OF_ROLE = {"system": _SYSTEM, "user": _USER, "assistant": _HISTORY, "tool": _TOOL_RESULTS}
_DECLARED = {f"app.agent.context.tokens.{name}": place for place, name in enumerate(CONTEXT_SOURCES)} | {
    "app.agent.context.tokens.subagents": _TOOL_RESULTS,
    "app.agent.context.tokens.compaction": _HISTORY,
}
_SAMPLED_CHARACTERS = 128
_TOKENS_PER_PART = 4
_TOKENS_PER_ATTACHMENT = 800


def attribute_context(batch: Batch, calls: Table, rows: Column) -> dict[str, Column]:
    """The `context_*` and `system_digest` columns of `calls`. `rows` has each call's row in `records`."""
    tokens = np.full((len(CONTEXT_SOURCES), len(calls)), np.nan)
    estimated, digests = np.zeros(len(calls), bool), np.zeros(len(calls), np.uint64)
    models = np.flatnonzero(calls["counted"] & (calls["kind"] == int(Kind.model)))
    declares = not _DECLARED.keys().isdisjoint(batch.keys.values())
    if declares or batch.attributes["slot"].any():
        original = originals(batch, calls, rows)
        weights, digests[models] = _weigh(Conversations(batch, original), rows[models])
        declared = _declared(batch, original)[:, rows[models]] if declares else np.full_like(weights, np.nan)
        tokens[:, models], estimated[models] = _shared_out(calls["input_tokens"][models], declared, weights)
    columns = {f"context_{name}": column for name, column in zip(CONTEXT_SOURCES, tokens, strict=True)}
    return columns | {"context_estimated": estimated, "system_digest": digests}


def estimate_tokens(texts: list[str]) -> Column:
    """Four characters make a token, but digits, as in ids and amounts, and other scripts take more. A sample tells."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    strides = lengths // _SAMPLED_CHARACTERS | 1
    sampled = -(-lengths // strides)
    samples = [text[::stride].encode() for text, stride in zip(texts, strides.tolist(), strict=True)]
    sizes = np.fromiter(map(len, samples), np.int64, len(texts))
    # The byte at the end gives an empty last sample somewhere to start.
    is_digit = np.frombuffer(b"".join([*samples, b" "]), np.uint8) - ord("0") < 10
    digits, wide = np.add.reduceat(is_digit, np.cumsum(sizes) - sizes, dtype=np.uint16), (sizes - sampled) / 2
    return lengths * (0.24 + 0.8 * (digits + wide) / np.maximum(sampled, 1))


def _shared_out(total: Column, declared: Column, weights: Column) -> tuple[Column, Column]:
    """Declared counts stand. What is left of the provider's count goes to the other sources, in whole tokens."""
    is_declared = ~np.isnan(declared)
    running = np.cumsum(np.where(is_declared, 0, np.nan_to_num(weights)), axis=0)
    left = np.maximum(total - np.nansum(declared, axis=0), 0)
    scale = np.divide(left, running[-1], out=left * 0, where=running[-1] > 0)
    shares = np.where(np.isnan(weights), np.nan, np.diff(np.rint(running * scale), axis=0, prepend=0))
    return np.where(is_declared, declared, shares), np.nansum(shares, axis=0) > 0


def _declared(batch: Batch, original: Column) -> Column:
    """By source and record."""
    tokens = np.full((len(CONTEXT_SOURCES), len(batch)), np.nan)
    for key in _DECLARED.keys() & batch.keys.values():
        own = batch.texts.map(batch.attribute(key), _count, np.float64)
        counts = np.full(len(batch), np.nan)
        known = np.flatnonzero(~np.isnan(own))
        np.fmax.at(counts, original[known], own[known])
        so_far = tokens[_DECLARED[key]]
        tokens[_DECLARED[key]] = np.where(np.isnan(counts), so_far, np.nan_to_num(so_far) + counts)
    return tokens


def _count(text: str) -> float:
    digits = text.removesuffix(".0")
    return float(digits) if digits.isdecimal() and len(digits) < 16 else np.nan


def _weigh(conversations: Conversations, models: Column) -> tuple[Column, Column]:
    """The estimated tokens by source and call, NaN where the record cannot tell, and each system prompt's digest."""
    batch, entries = conversations.batch, conversations.entries
    call_at = np.full(len(batch), -1)
    call_at[models] = np.arange(len(models))
    call = call_at[entries["span"]]
    entries = entries.having(call=call)
    sent = entries.take((call >= 0) & is_sent(entries))
    weights, digests, place = _weigh_distinct(conversations, sent)
    sent = sent.having(place=place, is_input=sent["slot"] == int(Slot.INPUT))
    prompts = sent.take(digests.take(place) != 0)
    if not sent["is_input"].all():
        # Some libraries record the instructions beside the messages and again among them.
        among = _sums(prompts["call"], prompts["is_input"] * digests[prompts["place"]], len(models))
        beside = _sums(prompts["call"], ~prompts["is_input"] * digests[prompts["place"]], len(models))
        sent, prompts = (table.take(table["is_input"] | (among != beside)[table["call"]]) for table in (sent, prompts))
    by_call = np.zeros((len(CONTEXT_SOURCES), len(models)))
    for source in _SOURCE_OF_ROLE.values():
        by_call[source] = np.bincount(sent["call"], weights[source].take(sent["place"]), len(models))
    _move_passages(conversations, models, sent, weights, by_call)
    by_call[_TOOLS] = _weigh_tools(conversations, entries, len(models))
    has_input = np.zeros(len(models), bool)
    has_input[sent["call"][sent["is_input"]]] = True
    by_call[:, ~has_input | (batch.records["dropped_attributes"][models] > 0)] = np.nan
    return by_call, _sums(prompts["call"], digests[prompts["place"]], len(models))


def _sums(owners: Column, digests: Column, owner_count: int) -> Column:
    sums = np.zeros(owner_count, np.uint64)
    np.add.at(sums, owners, digests)
    return sums


def _weigh_distinct(conversations: Conversations, sent: Table) -> tuple[Column, Column, Column]:
    """The tokens by source and the system digest of each distinct text, and each entry's place among those."""
    codes, place = factorize(reading_codes(sent))
    example = examples(place, len(codes))
    parts: list[Part] = []
    cells: list[int] = []
    digests = np.zeros(len(codes), np.uint64)
    for index, messages in enumerate(conversations.messages(sent.take(example))):
        for message in messages:
            cell = _SOURCE_OF_ROLE[message.role] * len(codes) + index
            for part in message.parts:
                parts.append(part)
                cells.append(cell)
            if message.role == "system":
                digests[index] = (int(digests[index]) + xxh3_64_intdigest(message.text.encode())) % 2**64
    weights = np.bincount(np.array(cells, np.int64), _part_tokens(parts), len(CONTEXT_SOURCES) * len(codes))
    return weights.reshape(len(CONTEXT_SOURCES), len(codes)), digests, place


def _part_tokens(parts: list[Part]) -> Column:
    tokens = estimate_tokens(
        [p.name + as_text(p.arguments) if p.type == "tool_call" else p.content or p.response for p in parts]
    )
    is_attachment = np.array([part.type == "other" for part in parts], bool)
    return np.where(is_attachment, np.minimum(tokens, _TOKENS_PER_ATTACHMENT), tokens + _TOKENS_PER_PART)


def _weigh_tools(conversations: Conversations, entries: Table, call_count: int) -> Column:
    is_request = (entries["slot"] == int(Slot.INPUT)) & ~entries["piece"]
    entries = entries.take((entries["call"] >= 0) & (is_request | (entries["slot"] == int(Slot.TOOLS))))
    own = entries["slot"] == int(Slot.TOOLS)
    lacks_own = np.bincount(entries["call"][own], minlength=call_count) == 0
    holders = entries.take(own | lacks_own[entries["call"]])
    ids, place = factorize(holders["text"])
    offers = conversations.definitions(ids)
    spelled = [f"{tool.name} {tool.description} {as_text(tool.parameters)}" for tools in offers for tool in tools]
    offer = np.repeat(np.arange(len(ids)), list(map(len, offers)))
    tokens = np.bincount(offer, estimate_tokens(spelled) + _TOKENS_PER_PART, len(ids))
    sums = np.bincount(holders["call"], tokens[place], call_count)
    return np.where(sums > 0, sums, np.nan)


def _move_passages(conversations: Conversations, models: Column, sent: Table, weights: Column, by_call: Column) -> None:
    """Credits retrieval and memory with the documents that stand inside messages."""
    records = conversations.batch.records
    found: dict[int, dict[str, int]] = {}
    for source, document, model, text in find_passages(conversations, models):
        origin = _MEMORY if records["kind"][source] == Kind.memory else _RETRIEVAL
        found.setdefault(int(records["trace"][model]) << 32 | text, {})[document.content] = origin
    if not found:
        return
    fetched = np.zeros((len(CONTEXT_SOURCES), len(found)))
    cells = [(origin, index) for index, documents in enumerate(found.values()) for origin in documents.values()]
    contents = [content for documents in found.values() for content in documents]
    np.add.at(fetched, tuple(np.transpose(cells)), estimate_tokens(contents))
    match = find(records["trace"][sent["span"]] << 32 | sent["text"], np.array(list(found)))
    holders, fetched = sent.take(match >= 0), fetched[:, match[match >= 0]]
    held = weights[:, holders["place"]]
    moved = np.minimum(fetched.sum(axis=0), held.sum(axis=0))
    change = moved * (fetched / fetched.sum(axis=0) - held / held.sum(axis=0))
    np.add.at(by_call.T, holders["call"], change.T)
