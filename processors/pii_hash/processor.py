"""Applies the redactor to a batch: once to each text, and again where a key has a say."""

from dataclasses import replace

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.components import Context
from ...pipeline.errors import UserError
from ...pipeline.table import factorize, run_starts
from ...pipeline.texts import TEXT, Column, Texts
from ...pipeline.vocabulary import FIELDS, Slot
from . import mentions
from .config import PiiConfig
from .digest import summarize
from .gate import SEPARATOR
from .key import establish_key, fingerprint
from .redactor import NUMBER, Redactor

_BYTES_AT_ONCE = 1 << 19
"""Texts are copied for the scan. This many take little memory, and are still in the CPU's cache when they are read."""


class RedactionFailed(Exception):
    """Names the kind of fault and no more: a library's message may quote the value."""


class PiiHash:
    Config = PiiConfig
    before_spool = True

    def __init__(self, config: PiiConfig, context: Context) -> None:
        self._digest_content = config.content == "digest"
        if self._digest_content and context.neighbours and "normalize" not in context.neighbours:
            raise UserError(f"{context.id}: `content: digest` needs normalize before it, to tell what is content.")
        key = establish_key(context.data_dir, config.key)
        context.shared["pii_key_fingerprint"] = fingerprint(key)
        context.shared["pii_secret"] = key
        self._redactor = Redactor(config, key)
        self._rule_for = self._redactor.rules.for_key
        self._has_own_rules = bool(config.keys)
        names = {name: (name, field.attribute) for name, field in FIELDS.items() if field.dtype == TEXT}
        self._ruled_columns = {
            name: key
            for name, keys in (names | {"service": ("service.name",)}).items()
            for key in keys
            if self._rule_for(key)
        }

    def process(self, batch: Batch) -> Batch:
        if self._digest_content and len(batch) and "kind" not in batch.records:
            raise RedactionFailed("`content: digest` needs normalize before pii_hash")
        try:
            redacted = self._redact(batch)
            return self._summarize(redacted) if self._digest_content else redacted
        except Exception as error:
            fault = type(error).__name__
        raise RedactionFailed(f"redaction failed ({fault})")  # Out here, it does not carry the error as its context.

    def _redact(self, batch: Batch) -> Batch:
        texts = batch.texts
        changes = self._changes(texts, batch.used_texts)
        if not changes:
            return self._apply_keys(batch, batch, [])
        added = texts.add(list(changes.values()))
        new_ids = np.arange(len(texts), dtype=TEXT)
        new_ids[list(changes)] = added
        numbers = [text for text, new in changes.items() if new[:1] in (b"<", b"") and NUMBER.fullmatch(texts[text])]
        return self._apply_keys(batch, batch.retext(new_ids), numbers)

    def _changes(self, texts: Texts, ids: Column) -> dict[int, bytes]:
        """Those of `ids` whose texts change, and what they change to."""
        changes: dict[int, bytes] = {}
        separator = texts.add_one(SEPARATOR)
        for part in _in_parts(texts, ids):
            picks = np.full(2 * len(part) + 1, separator)
            picks[1::2] = part
            _, offsets, joined = texts.take(picks).buffers()
            separators = np.frombuffer(offsets, np.int64, len(picks))[::2]
            changed = self._redactor.changes(memoryview(joined)[: separators[-1] + 1], separators.data)
            changes.update(zip(part[list(changed)].tolist(), changed.values(), strict=True))
        return changes

    def _apply_keys(self, raw: Batch, redacted: Batch, numbers: list[int]) -> Batch:
        """One text can serve unrelated rows, so what a key decides is decided for its rows alone."""
        attributes, texts = raw.attributes, raw.texts
        columns = {
            name: self._under(texts, np.full(len(raw), texts.add_one(key)), raw.records[name])
            for name, key in self._ruled_columns.items()
            if name in raw.records and raw.records[name].any()
        }
        if not columns and not numbers and not any(map(self._rule_for, raw.keys.values())):
            return redacted
        ruled = raw.key_mask(self._rule_for)
        rows = np.flatnonzero(ruled | np.isin(attributes["value"], numbers) if numbers else ruled)
        values = redacted.attributes["value"].copy()
        values[rows] = self._under(texts, attributes["key"][rows], attributes["value"][rows])
        if "user_id" in columns:
            sources = _unruled_sources(raw, "user_id", ruled)
            values[sources] = columns["user_id"][attributes["record"][sources]]
            values = mentions.in_attributes(raw, values, ~ruled, self._redactor)
            columns |= mentions.in_columns(raw, redacted, self._redactor)
        if numbers or self._has_own_rules:
            built_in = raw.key_mask(lambda key: (rule := self._rule_for(key)) and not rule.action)
            columns = _copies(raw, redacted, rows[~built_in[rows]], values) | columns
        table = redacted.attributes.having(value=values)
        if self._has_own_rules:
            table = table.take(~raw.key_mask(lambda key: (rule := self._rule_for(key)) and rule.action == "drop"))
        return replace(redacted, attributes=table).having(**columns)

    def _under(self, texts: Texts, keys: Column, values: Column) -> Column:
        pairs, places = factorize(keys.astype(np.int64) << 32 | values)
        distinct = zip(texts.strings_of(pairs >> 32), texts.bytes_of(pairs & 0xFFFFFFFF), strict=True)
        return texts.add([self._redactor.redact_under(key, value) for key, value in distinct]).take(places)

    def _summarize(self, batch: Batch) -> Batch:
        rows = np.flatnonzero(batch.attributes["slot"] != Slot.PLAIN)
        values = batch.attributes["value"].copy()
        values[rows] = batch.texts.map(values[rows], lambda text: summarize(text.encode(), self._redactor.token), TEXT)
        return replace(batch, attributes=batch.attributes.having(value=values))


def _in_parts(texts: Texts, ids: Column) -> list[Column]:
    if texts.nbytes <= _BYTES_AT_ONCE:
        return [ids]
    starts = run_starts(np.cumsum(texts.sizes(ids)) // _BYTES_AT_ONCE)
    return np.split(ids, np.flatnonzero(starts)[1:])


def _unruled_sources(batch: Batch, column: str, ruled: Column) -> Column:
    """The attribute rows that a column was copied from, in the records where no key with a rule holds its value."""
    attributes = batch.attributes
    values = attributes["value"]
    rows = np.flatnonzero((values == batch.records[column][attributes["record"]]) & (values != 0))
    records = attributes["record"][rows]
    return rows[~np.isin(records, records[ruled[rows]])]


def _copies(raw: Batch, redacted: Batch, rows: Column, values: Column) -> dict[str, Column]:
    """The normalized columns that were copied from these attribute rows, with the rows' new `values`."""
    records, columns = raw.attributes["record"][rows], {}
    for name in FIELDS.keys() & raw.records.text_columns().keys():
        copied = raw.records[name][records] == raw.attributes["value"][rows]
        columns[name] = redacted.records[name].copy()
        columns[name][records[copied]] = values[rows[copied]]
    return columns
