"""Judges each distinct shape of record once, and marks, counts or refuses the records that have it."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import msgspec
import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.components import Context
from ...pipeline.content import LARGEST_INLINE_VALUE
from ...pipeline.settings import Settings
from ...pipeline.table import Table, mix
from ...pipeline.texts import TEXT, Column
from ...pipeline.values import ValueType
from .contract import Contract, Verdict, Violation
from .inspection import Inspector
from .registry import NAMESPACE, VERSION_KEYS
from .upgrade import upgrade

VIOLATIONS = "spanmill.schema.violations"
_MOST_LISTED = 12
_LONGEST_VERSION_TEXT = 128
_REMEMBERED_SHAPES = 1024


class _VersionAttributes(msgspec.Struct):
    prefixed: Any = msgspec.field(default=None, name=VERSION_KEYS[0])
    bare: Any = msgspec.field(default=None, name=VERSION_KEYS[1])


class _Origin(msgspec.Struct, rename="camel"):
    """The little that matters here of a resource or a scope."""

    attributes: _VersionAttributes = msgspec.field(default_factory=_VersionAttributes)
    schema_url: str = ""

    @property
    def declared_version(self) -> str:
        declared = self.attributes.bare if self.attributes.prefixed is None else self.attributes.prefixed
        return "" if declared is None else str(declared)


_read_origin = msgspec.json.Decoder(_Origin).decode


class SchemaCheck:
    before_spool = True

    class Config(Settings):
        on_violation: Literal["mark", "reject"] = "mark"
        """`mark` keeps the record and lists its violations on it. `reject` drops it and tells the sender why."""
        mark_unknown: bool = False
        """Whether an `app.agent.*` attribute that the registry does not list is a violation, as a typo would be."""
        ignore: frozenset[str] = frozenset()
        """Attributes whose violations are overlooked. `schema_url` may be one of them."""

    def __init__(self, config: Config, context: Context) -> None:
        self._config, self._counters = config, context.counters
        contract = Contract()
        self._inspector = Inspector(contract, config.mark_unknown)
        self._judge = lru_cache(_REMEMBERED_SHAPES)(contract.judge)

    def process(self, batch: Batch) -> Batch:
        if VIOLATIONS in batch.keys.values():
            batch = replace(batch, attributes=batch.attributes.take(~batch.key_mask(VIOLATIONS.__eq__)))
        batch = upgrade(batch)
        verdicts, shape = self._verdicts(batch)
        versions = batch.texts.add([verdict.schema_version for verdict in verdicts])
        batch = batch.having(schema_version=versions.take(shape))
        if not any(verdict.violations for verdict in verdicts):
            return batch
        for verdict, records in zip(verdicts, np.bincount(shape).tolist(), strict=True):
            for violation in map(_without_telemetry, verdict.violations):
                self._counters.add("schema_violations", records, rule=violation.rule, field=violation.field)
        return (_refuse if self._config.on_violation == "reject" else _mark)(batch, verdicts, shape)

    def _verdicts(self, batch: Batch) -> tuple[list[Verdict], Column]:
        """The verdict on each distinct shape, and each record's shape."""
        texts, records = batch.texts, batch.records
        findings = self._inspector.inspect(batch)
        prefixed, bare = map(batch.attribute, VERSION_KEYS)
        declared = np.where(prefixed, prefixed, bare)
        origin = (records["resource"].astype(np.int64) << 1 | batch.is_span) << 31 | records["scope"]
        hashes = mix(origin, declared) if declared.any() else mix(origin)
        _, examples, shape = np.unique(hashes ^ findings.fingerprints(), return_index=True, return_inverse=True)

        verdicts = []
        for record in examples.tolist():
            resource, scope = (_read_origin(texts[records[name].item(record)]) for name in ("resource", "scope"))
            schema_version, of_record = self._judge(
                findings.facts.item(record),
                batch.is_span.item(record),
                (scope.schema_url or resource.schema_url)[:_LONGEST_VERSION_TEXT],
                (texts[declared.item(record)].decode() or resource.declared_version)[:_LONGEST_VERSION_TEXT],
            )
            found = {*of_record, *findings.violations_of(record)}
            counted = sorted(violation for violation in found if violation.field not in self._config.ignore)
            verdicts.append(Verdict(schema_version, tuple(counted)))
        return verdicts, shape


def _without_telemetry(violation: Violation) -> Violation:
    """An unknown key is the sender's text, which may go on its span but not into a label or an error."""
    return violation._replace(field=f"{NAMESPACE}*") if violation.rule == "unknown" else violation


def _mark(batch: Batch, verdicts: list[Verdict], shape: Column) -> Batch:
    marks = batch.texts.add([_listed(verdict.violations) for verdict in verdicts]).take(shape)
    marked = np.flatnonzero(marks)
    return batch.adding_attributes(
        Table(
            record=marked,
            key=np.full(len(marked), batch.texts.add_one(VIOLATIONS), TEXT),
            value=marks[marked],
            type=np.full(len(marked), ValueType.NESTED, batch.attributes["type"].dtype),
        )
    )


def _listed(violations: tuple[Violation, ...]) -> bytes:
    """As JSON, shortened if need be: a larger value would become a payload, out of the reach of SQL."""
    listed = msgspec.json.encode(list(map(str, violations))) if violations else b""
    brief = [f"{violation.field}: {violation.rule}" for violation in violations[:_MOST_LISTED]]
    while len(listed) > LARGEST_INLINE_VALUE:
        left_out = len(violations) - len(brief)
        listed = msgspec.json.encode([*brief, f"and {left_out} more"] if left_out else brief)
        brief = brief[:-1]
    return listed


def _refuse(batch: Batch, verdicts: list[Verdict], shape: Column) -> Batch:
    reasons = [str(_without_telemetry(verdict.violations[0])) if verdict.violations else "" for verdict in verdicts]
    for reason in sorted(set(reasons) - {""}):
        refused = np.array([reason == other for other in reasons]).take(shape)
        batch, shape = batch.refuse(refused, reason), shape[~refused]
    return batch
