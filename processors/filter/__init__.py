"""Drops the spans, span events, logs and data points that meet a condition."""

from dataclasses import replace

import numpy as np

from ...pipeline.batch import BODY, OWN, Batch, Signal
from ...pipeline.components import Context
from ...pipeline.ottl import evaluate
from ...pipeline.table import offsets_of
from ...pipeline.texts import Column
from ..placement import is_spooled, own_records, without
from .settings import FilterSettings


class Filter:
    Config = FilterSettings

    def __init__(self, config: FilterSettings, context: Context) -> None:
        self._rules = {signal: config.rules(signal) for signal in Signal}
        self._id, self._counters = context.id, context.counters

    def process(self, batch: Batch) -> Batch:
        if not len(batch):
            return batch
        # Before the spool a batch is of one signal. Behind it, logs have been through a pipeline of their own.
        signal = Signal.traces if is_spooled(batch) else Signal(batch.records["signal"][0])
        selection, conditions = self._rules[signal]
        own = own_records(batch)
        dropped, refused = own & ~selection.selected(batch), np.zeros(len(batch), bool)
        dropped_events = np.zeros(len(batch.events), bool)
        for condition, error_mode in conditions:
            on_events = condition.context == "spanevent"
            owners, decided = (
                (batch.events["record"], dropped_events) if on_events else (np.arange(len(batch)), dropped)
            )
            met, failed = (rows & own[owners] for rows in evaluate([condition], batch, len(owners)))
            failing = owners[failed & ~decided & ~dropped[owners]]
            decided |= met
            refused[failing] |= error_mode == "propagate"
            if error_mode != "silent":
                self._counters.add("condition_errors", len(failing), component=self._id)
        left = without(_without_events(batch, dropped_events), dropped, self._id)
        if is_spooled(batch):  # Its sender has had its answer, so nothing can be refused.
            return left
        return left.refuse(refused[~dropped], f"a condition of {self._id} could not be evaluated")


def _without_events(batch: Batch, dropped: Column) -> Batch:
    if not dropped.any():
        return batch
    attributes, firsts = batch.attributes, offsets_of(batch.events["record"], len(batch))
    rows = np.flatnonzero((attributes["item"] > OWN) & (attributes["item"] < BODY))
    first = firsts[attributes["record"][rows]]
    event = first + attributes["item"][rows] - 1
    dropped_before = np.cumsum(dropped) - dropped
    item, kept = attributes["item"].copy(), np.ones(len(attributes), bool)
    item[rows] -= dropped_before[event] - dropped_before[first]
    kept[rows] = ~dropped[event]
    return replace(batch, events=batch.events.take(~dropped), attributes=attributes.having(item=item).take(kept))
