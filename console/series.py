"""Counters and histograms that are fed whole columns, and whose labels stay few whatever the telemetry says."""

import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ..pipeline.table import examples, factorize, mix
from ..pipeline.texts import Column, Texts

OVERFLOW = "other"
_MOST_VALUES, _MOST_SERIES, _LONGEST_VALUE = 100, 1000, 100
_PII_TOKEN = re.compile(r"<(\w+):[0-9a-f]{16}>")


class Groups(NamedTuple):
    """Rows sorted out by their labels."""

    labels: list[dict[str, str]]
    of_row: Column

    def having(self, **labels: str) -> "Groups":
        return self._replace(labels=[each | labels for each in self.labels])


class Labels:
    """Each label keeps the first values that it meets, and calls all later ones `other`."""

    def __init__(self) -> None:
        self._known: dict[str, set[str]] = {}

    def groups(self, texts: Texts, **columns: Column) -> Groups:
        distinct, of_row = factorize(mix(*columns.values()))
        example = examples(of_row, len(distinct))
        values = [
            [self._bounded(name, text) for text in texts.strings_of(ids[example])] for name, ids in columns.items()
        ]
        return Groups([dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)], of_row)

    def _bounded(self, name: str, text: str) -> str:
        known = self._known.setdefault(name, set())
        if text in known:
            return text
        value = _PII_TOKEN.sub(r"<\1>", text)[:_LONGEST_VALUE]  # A token stands for one person.
        if len(known) < _MOST_VALUES:
            known.add(value)
        return value if value in known else OVERFLOW


class _Family:
    def __init__(self, name: str, labels: str, meaning: str) -> None:
        self.name, self.labels, self.meaning = name, ["pipeline", *labels.split()], meaning
        self._key_of = itemgetter(*self.labels)
        self.values: dict[tuple[str, ...], Any] = {}

    def _add(self, labels: dict[str, str], amount: Any) -> None:
        key = self._key_of(labels)
        if key not in self.values and len(self.values) >= _MOST_SERIES:
            key = (key[0], *[OVERFLOW] * (len(key) - 1))
        self.values[key] = self.values.get(key, 0) + amount


class Counter(_Family):
    """It takes corrections. Prometheus would read a fall as a restart, so it stands still until that is made up."""

    def __init__(self, name: str, labels: str, meaning: str) -> None:
        super().__init__(name, labels, meaning)
        self._shown: dict[tuple[str, ...], float] = {}

    def add(self, groups: Groups, amounts: Column) -> None:
        sums = np.bincount(groups.of_row, amounts, len(groups.labels))
        for labels, amount in zip(groups.labels, sums.tolist(), strict=True):
            self._add(labels, amount)

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily

        family = CounterMetricFamily(self.name, self.meaning, labels=self.labels)
        for key, value in self.values.items():
            self._shown[key] = max(value, self._shown.get(key, 0))
            family.add_metric(key, self._shown[key])
        yield family


class Histogram(_Family):
    def __init__(self, name: str, labels: str, meaning: str, bounds: Sequence[float]) -> None:
        super().__init__(name, labels, meaning)
        self._bounds = np.array(bounds, float)

    def observe(self, groups: Groups, values: Column, among: Column) -> None:
        """Unknown values are left out."""
        rows = (among & ~np.isnan(values)).nonzero()[0]
        if not len(rows):
            return
        group, values, width = groups.of_row.take(rows), values.take(rows), len(self._bounds) + 1
        buckets = (values > self._bounds[:, None]).sum(axis=0, dtype=np.uint8)
        counts = np.bincount(group * width + buckets, minlength=len(groups.labels) * width).reshape(-1, width)
        table = np.column_stack([counts.cumsum(axis=1), np.bincount(group, values, len(groups.labels))])
        for place in table[:, -2].nonzero()[0].tolist():
            self._add(groups.labels[place], table[place])

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import HistogramMetricFamily

        family = HistogramMetricFamily(self.name, self.meaning, labels=self.labels)
        bounds = [*map(str, self._bounds.tolist()), "+Inf"]
        for key, row in self.values.items():
            *counts, total = row.tolist()
            family.add_metric(key, list(zip(bounds, counts, strict=True)), total)
        yield family
