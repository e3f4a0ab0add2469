"""The `scores` table: evaluation results and feedback, from logs, span events and the spans of evaluators."""

import math

import numpy as np

from ...pipeline.batch import OWN, Batch
from ...pipeline.table import Table, find, mix
from ...pipeline.texts import TEXT, Column
from ...pipeline.traces import has_believable_times
from ...pipeline.vocabulary import NUMBER, Kind

NAME = "gen_ai.evaluation.name"
VALUE = "gen_ai.evaluation.score.value"
LABEL = "gen_ai.evaluation.score.label"
EXPLANATION = "gen_ai.evaluation.explanation"
RESPONSE_ID = "gen_ai.response.id"
SCORE_ID = "spanmill.score.id"

_SOURCES = ("log", "event", "span")


class _Scored:
    """The records and events that name a score."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        named = self._rows_of(NAME)
        named = named[batch.attributes["item"][named] >= OWN]
        self.record, self.item, self.name = (batch.attributes[name][named] for name in ("record", "item", "value"))
        self.record_id = mix(batch.records["record_id"][self.record], self.item)

    def beside(self, key: str) -> Column:
        attributes = self._batch.attributes
        if not len(self.record) or not len(rows := self._rows_of(key)):
            return np.zeros(len(self.record), TEXT)
        found = find(mix(self.record, self.item), mix(attributes["record"][rows], attributes["item"][rows]))
        return np.append(attributes["value"][rows], TEXT.type(0))[found]

    def _rows_of(self, key: str) -> Column:
        batch = self._batch
        return np.flatnonzero(batch.key_mask(key.__eq__)) if key in batch.keys.values() else np.zeros(0, np.int64)


def find_scores(batch: Batch) -> Table:
    """A score belongs to the call that has its response id, or else to the span that it names.

    Where that call is not among these spans, `seeks_call` leaves it to the store to find.
    """
    records, texts, scored = batch.records, batch.texts, _Scored(batch)
    record, item = scored.record, scored.item
    is_log, is_event = ~batch.is_span[record], item > OWN
    time = np.where(records["start"][record], records["start"][record], records["end"][record])
    event = np.searchsorted(batch.events["record"], record[is_event]) + item[is_event] - 1
    time[is_event] = batch.events["time"][event]
    response_ids = records.get("response_id", TEXT)
    response_id = scored.beside(RESPONSE_ID)
    response_id = np.where(response_id, response_id, response_ids[record])
    span_id, seeks_call = records["span_id"][record], response_id != 0
    if seeks_call.any():
        calls = np.flatnonzero((records.get("kind", np.uint8) == int(Kind.model)) & (response_ids != 0))
        wanted, answers = mix(records["trace"][record], response_id), mix(records["trace"], response_ids)[calls]
        on_its_call = find(mix(wanted, span_id), mix(answers, records["span_id"][calls])) >= 0
        call = find(wanted, answers)
        moves = (call >= 0) & ~on_its_call
        span_id[moves], seeks_call = records["span_id"][calls[call[moves]]], seeks_call & (call < 0)
    return Table(
        trace=records["trace"][record],
        span_id=span_id,
        record_id=scored.record_id,
        time=time,
        name=scored.name,
        value=texts.map(scored.beside(VALUE), _number, NUMBER),
        label=scored.beside(LABEL),
        score_id=scored.beside(SCORE_ID),
        response_id=response_id,
        seeks_call=seeks_call,
        source=texts.add(_SOURCES)[np.select([is_log, is_event], [0, 1], 2)],
    )


def explanations(batch: Batch) -> dict[int, str]:
    """By the score's `record_id`. They are content, so they stay out of `scores`, which sampling does not touch."""
    scored = _Scored(batch)
    return dict(zip(scored.record_id.tolist(), batch.texts.strings_of(scored.beside(EXPLANATION)), strict=True))


def times_without_afterthoughts(batch: Batch) -> dict[str, Column]:
    """Columns of `traces`. A child span that only delivers a score, perhaps days later, does not prolong its run."""
    records, traces = batch.records, batch.traces
    if NAME not in batch.keys.values():
        return {}
    rows = _Scored(batch).record
    rows = rows[batch.is_span[rows] & (records["parent_span_id"][rows] != 0)]
    rows = rows[np.isin(records.get("kind", np.uint8)[rows], (Kind.other, Kind.evaluation))]
    if not len(rows):
        return {}
    work = batch.is_span.copy()
    work[rows] = False
    timed, end = work & has_believable_times(records), np.zeros(len(traces), np.int64)
    np.maximum.at(end, records["trace"][timed], records["end"][timed])
    only_scores = np.bincount(records["trace"][work], minlength=len(traces)) == 0
    return {"end": np.where(end, end, traces["end"]), "only_scores": only_scores}


def _number(text: str) -> float:
    try:
        number = float({"true": 1, "false": 0}.get(text, text))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan
