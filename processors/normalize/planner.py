"""Decides how to read a record from its shape alone: which keys it has, and which tests their values pass.

A stream holds few shapes, so the dialects are consulted once for each and never per span.

A term is a key as the dialects write it: `gen_ai.request.model`, a glob such as `mastra.*.input`, a
flattened family such as `llm.input_messages.N`, `event(NAME).KEY`, or one of the `$` keys.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import partial
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np

from ...pipeline.vocabulary import Kind, Slot
from ..memo import remembering
from .dialect import READ_FIELDS, Condition, Dialect, Kinds, Rule, listed
from .responses import RESPONSE_FIELDS
from .sources import PSEUDO_KEYS, Source

Test = tuple[str, tuple[str, ...]]
"""A term, and the globs of which its value must fit one."""
MARK = np.dtype(np.uint16)
"""Stands for a value in a shape: 0 if there is none, 1 if it passes no test, and else one number per set of tests."""
_FAMILY_MEMBER = re.compile(r"(.+?)\.(0|[1-9][0-9]{0,5})\.([A-Za-z_].*)", re.DOTALL)


class Shape(NamedTuple):
    terms: frozenset[str]
    passed: frozenset[Test]


class Member(NamedTuple):
    """The key `family.number.field`."""

    family: str
    number: int
    field: str


class Plan(NamedTuple):
    dialect: str
    kind: Kind
    failed: bool | None
    copied: dict[str, str]
    """By field, the term whose whole value it takes, unless a search finds it."""
    searches: dict[str, list[Source]]
    """By field, the places inside values that are tried first."""
    searched: list[str]
    """The terms that those places are in."""
    slots: dict[str, Slot]


class Planner:
    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self._dialects = dialects
        rules = [rule for dialect in dialects for rule in dialect.rules]
        self._sources = {text: Source.parse(text) for rule in rules for text in _source_texts(rule)}
        conditions = [condition for dialect in dialects for condition in _conditions(dialect)]
        self._tests: dict[str, dict[Test, re.Pattern[str]]] = {}
        for term, globs in (pair for condition in conditions for pair in condition.items()):
            if term != "$kind" and not isinstance(globs, bool):
                regex = re.compile("|".join(map(translate, listed(globs))), re.IGNORECASE)
                self._tests.setdefault(term, {})[term, tuple(listed(globs))] = regex
        self._terms = {"event.name", *(source.key for source in self._sources.values())}
        self._terms.update(term for condition in conditions for term in condition)
        self._terms.update(
            term for rule in rules for texts in rule.content.values() for text in texts for term in text.split(" + ")
        )
        self._patterns = {term: _pattern(term) for term in sorted(self._terms) if "*" in term or term.endswith(".N")}
        self.term_of = remembering(self._term_of)
        self.member_of = remembering(self._member_of)
        self.markers = {term: remembering(partial(self._mark, term), kilobytes=150) for term in self._tests}
        """By tested term, what gives a value's mark."""
        self._marks: dict[frozenset[Test], int] = {frozenset(): 1}
        self.places = {term: place for place, term in enumerate(sorted({*self._terms, *PSEUDO_KEYS, ""}))}
        """Where each term's mark stands among those that `plan` takes."""
        self.plan = remembering(self._plan_of_marks, kilobytes=2000)

    def _term_of(self, key: str) -> str:
        """Empty for a key that no dialect knows."""
        if key in self._terms:
            return "" if key.startswith("$") else key
        return next((term for term, pattern in self._patterns.items() if pattern.fullmatch(key)), "")

    def _member_of(self, key: str) -> Member | None:
        member = _FAMILY_MEMBER.fullmatch(key)
        if member and f"{member[1]}.N" in self._terms:
            return Member(member[1], int(member[2]), member[3])
        return None

    def _mark(self, term: str, value: str) -> int:
        if not value:
            return 0
        if term == "$scope":
            value = msgspec.json.decode(value).get("name", "")
        passed = frozenset(test for test, regex in self._tests[term].items() if regex.match(value))
        return self._marks.setdefault(passed, len(self._marks) + 1)

    def _plan_of_marks(self, packed: bytes) -> Plan:
        """The plan for a record that has these marks, one for each of `places`."""
        marks = np.frombuffer(packed, MARK).tolist()
        present = set(marks)
        passed = frozenset(test for tests, mark in self._marks.items() if mark in present for test in tests)
        return self._plan(Shape(frozenset(compress(self.places, marks)), passed))

    def _plan(self, shape: Shape) -> Plan:
        matched = [dialect for dialect in self._dialects if self._any_holds(dialect.match, shape, Kind.other)]
        dialects = [dialect for dialect in self._dialects if dialect.everywhere or dialect in matched]
        kind = self._kind([dialect.kinds for dialect in dialects], shape)
        if kind in (Kind.other, Kind.chain):
            kind = self._kind([dialect.weak_kinds for dialect in dialects], shape) or kind
        rules = [rule for dialect in dialects for rule in dialect.rules if self._any_holds(rule.when, shape, kind)]
        copied, searches = {}, {}
        for field in READ_FIELDS:
            for source in self._sources_of(field, rules, shape):
                if source.read is None:
                    copied[field] = source.key
                    break
                searches.setdefault(field, []).append(source)
        failed = next((rule.failed for rule in rules if rule.failed is not None), None)
        searched = sorted({source.key for sources in searches.values() for source in sources})
        name = matched[0].name if matched else ""
        return Plan(name, kind, failed, copied, searches, searched, self._slots(rules, shape))

    def _kind(self, tables: list[Kinds], shape: Shape) -> Kind:
        if "$log" not in shape.terms:
            for name, conditions in (pair for table in tables for pair in table.items()):
                if self._any_holds(conditions, shape, Kind.other):
                    return Kind[name]
        return Kind.other

    def _sources_of(self, field: str, rules: list[Rule], shape: Shape) -> Iterator[Source]:
        texts = [text for rule in rules for text in rule.fields.get(field, ())]
        if field in RESPONSE_FIELDS:
            texts += [text for rule in rules for text in rule.documents]
        for text in texts:
            if text is None:
                return
            source = self._sources[text]
            yield from (Source(term, source.read) for term in self._present(source.key, shape))

    def _slots(self, rules: list[Rule], shape: Shape) -> dict[str, Slot]:
        """Each slot goes to its best source. The others repeat it, and are OTHER."""
        slots: dict[str, Slot] = {}
        repeats: list[str] = []
        for name, texts in (pair for rule in rules for pair in rule.content.items()):
            slot = Slot[name.upper()]
            for text in texts:
                terms = [term for key in text.split(" + ") for term in self._present(key, shape) if term not in slots]
                if slot == Slot.OTHER or slot in slots.values():
                    repeats += terms
                else:
                    slots |= dict.fromkeys(terms, slot)
        return dict.fromkeys(repeats, Slot.OTHER) | slots

    def _present(self, term: str, shape: Shape) -> list[str]:
        """A glob or family also stands for the keys that fit it and are terms in their own right."""
        if term in self._patterns:
            return sorted(filter(self._patterns[term].fullmatch, shape.terms))
        return [term] if term in shape.terms else []

    def _any_holds(self, conditions: Sequence[Condition], shape: Shape, kind: Kind) -> bool:
        def holds(term: str, wanted: bool | str | list[str]) -> bool:
            if term == "$kind":
                return kind.name in listed(wanted)
            if isinstance(wanted, bool):
                return bool(self._present(term, shape)) == wanted
            return (term, tuple(listed(wanted))) in shape.passed

        return any(all(holds(*pair) for pair in condition.items()) for condition in conditions)


def _pattern(term: str) -> re.Pattern[str]:
    """Matches the keys that a glob or family stands for, and the term itself."""
    glob = re.escape(term.removesuffix(".N")).replace(r"\*", "[^.]+")
    return re.compile(glob + r"\.(N|[0-9]+(\..+)?)" * term.endswith(".N"), re.DOTALL)


def _source_texts(rule: Rule) -> list[str]:
    return [*rule.documents, *(text for texts in rule.fields.values() for text in texts if text is not None)]


def _conditions(dialect: Dialect) -> Iterator[Condition]:
    groups = (dialect.match, *dialect.kinds.values(), *dialect.weak_kinds.values(), *(r.when for r in dialect.rules))
    return (condition for group in groups for condition in group)
