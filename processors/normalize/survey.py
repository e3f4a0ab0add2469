"""Lays out what the dialects care about as a grid, a row per record, and finds each record's plan."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...pipeline.batch import BODY, OWN, Batch
from ...pipeline.table import Table, factorize
from ...pipeline.texts import TEXT, Column, Texts
from .planner import MARK, Plan, Planner

_FIXED_TERMS = ("", "$name", "$scope", "$resource", "$log")


@dataclass(frozen=True)
class Survey:
    columns: dict[str, int]
    """The grid's column for each term. Column 0 is empty."""
    grid: Column
    """Text ids. Of several attributes under one term, it holds the last."""
    column_of_attribute: Column
    plans: list[Plan]
    plan_of_record: Column

    @property
    def has_content(self) -> bool:
        return any(plan.slots for plan in self.plans)

    def spread(self, by_plan: Any, dtype: DTypeLike) -> Column:
        """For each record, what is given for its plan."""
        return np.asarray(by_plan, dtype).take(self.plan_of_record)

    def slots(self, attributes: Table) -> Column:
        by_plan = np.zeros((len(self.plans), len(self.columns)), np.uint8)
        for row, plan in zip(by_plan, self.plans, strict=True):
            for term, slot in plan.slots.items():
                row[self.columns[term]] = slot
        starts = self.plan_of_record * len(self.columns)
        return by_plan.take(starts.take(attributes["record"]) + self.column_of_attribute)


def survey(batch: Batch, planner: Planner) -> Survey:
    columns = {term: column for column, term in enumerate(_FIXED_TERMS)}
    column_of_attribute = _place_attributes(batch, planner, columns)
    grid = _fill_grid(batch, columns, column_of_attribute)
    return Survey(columns, grid, column_of_attribute, *_find_plans(batch.texts, planner, tuple(columns), grid))


def _place_attributes(batch: Batch, planner: Planner, columns: dict[str, int]) -> Column:
    """The column of each attribute row. `columns` grows by the terms that occur."""
    attributes, keys = batch.attributes, batch.keys
    terms = list(map(planner.term_of, keys.values()))
    columns.update(zip({*terms} - {""}, count(len(columns)), strict=False))
    by_key = np.zeros(len(batch.texts), np.int64)
    by_key[np.fromiter(keys, np.int64)] = np.fromiter(map(columns.__getitem__, terms), np.int64)
    placed = by_key.take(attributes["key"])
    nested = np.flatnonzero(attributes["item"] != OWN)
    if not len(nested):
        return placed
    item = attributes["item"][nested]
    placed[nested] = np.where(item == BODY, columns.setdefault("$body", len(columns)), 0)
    rows = nested[(item > OWN) & (item != BODY)]
    if len(rows):
        event = np.searchsorted(batch.events["record"], attributes["record"][rows]) + attributes["item"][rows] - 1
        pairs, places = factorize(batch.events["name"][event].astype(np.int64) << 32 | attributes["key"][rows])
        spelled = (f"event({batch.texts[pair >> 32].decode()}).{keys[pair & 0xFFFFFFFF]}" for pair in pairs.tolist())
        placed[rows] = np.array([columns.setdefault(planner.term_of(key), len(columns)) for key in spelled])[places]
    return placed


def _fill_grid(batch: Batch, columns: dict[str, int], column_of_attribute: Column) -> Column:
    records, values = batch.records, batch.attributes["value"]
    grid = np.zeros((len(batch), len(columns)), TEXT)
    grid.ravel()[batch.attributes["record"] * len(columns) + column_of_attribute * (values != 0)] = values
    grid[:, 0] = 0
    for name in ("name", "scope", "resource"):
        grid[:, columns[f"${name}"]] = records[name]
    if not batch.is_span.all():
        grid[~batch.is_span, columns["$log"]] = batch.texts.add_one("log")
        unnamed = ~batch.is_span & (records["name"] == 0)
        grid[unnamed, columns["$name"]] = grid[unnamed, columns.get("event.name", 0)]
    return grid


def _find_plans(texts: Texts, planner: Planner, terms: tuple[str, ...], grid: Column) -> tuple[list[Plan], Column]:
    """A plan for each distinct shape, and each record's place among them."""
    marks = (grid != 0).astype(MARK)
    tested = np.array([column for column, term in enumerate(terms) if term in planner.markers])
    cells, places = factorize((grid.T[tested] + (tested << 32)[:, None]).ravel())
    values = zip(texts.strings_of(cells.astype(TEXT)), (cells >> 32).tolist(), strict=True)
    by_cell = np.array([planner.markers[terms[column]](value) for value, column in values], MARK)
    marks.T[tested] = by_cell.take(places).reshape(len(tested), -1)
    shapes, shape_of_record = factorize(marks.view(f"V{MARK.itemsize * len(terms)}").ravel())
    # With a place for every term, a shape looks the same from batch to batch.
    placed = np.zeros((len(shapes), len(planner.places)), MARK)
    placed[:, list(map(planner.places.__getitem__, terms))] = shapes.view(MARK).reshape(len(shapes), -1)
    return list(map(planner.plan, map(bytes, placed))), shape_of_record
