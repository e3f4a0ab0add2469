"""What policies ask about each trace of a batch. Unknown is NaN, which no bound matches."""

from collections.abc import Callable

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.ottl.converters import as_text
from ...pipeline.ottl.paths import PATHS, attribute
from ...pipeline.table import factorize, find, mix
from ...pipeline.texts import TEXT, Column
from ...pipeline.traces import any_record
from ...pipeline.vocabulary import Kind, Slot


def any_attribute(batch: Batch, key: str, matches: Callable[[str], bool]) -> Column:
    """A mask of the traces in which some span, or its resource, has a matching attribute."""

    def fits(value: object) -> bool:
        return (text := as_text(value)) is not None and matches(text)

    in_resource = PATHS["resource"]["attributes"](batch).where(lambda attributes: fits(attributes.get(key)))
    return any_record(batch, batch.is_span & (attribute(key)(batch).where(fits) | in_resource))


def duration_ms(batch: Batch) -> Column:
    return (batch.traces["end"] - batch.traces["start"]) / 1e6


def total(batch: Batch, *columns: str) -> Column:
    """The sum of some of `accounting`'s columns, known if any of them is."""
    values = np.array([batch.traces.get(name, np.float64) for name in columns], np.float64)
    return np.where(np.isnan(values).all(0), np.nan, np.nansum(values, 0))


def size_in_bytes(batch: Batch) -> Column:
    attributes = batch.attributes
    sizes = batch.texts.sizes(attributes["key"]) + batch.texts.sizes(attributes["value"])
    return np.bincount(batch.records["trace"][attributes["record"]], sizes, len(batch.traces))


def most_repeats_of_a_tool_call(batch: Batch) -> Column:
    records, attributes = batch.records, batch.attributes
    is_call = batch.is_span & (records.get("kind", np.uint8) == Kind.tool)
    if (calls := batch.derived.get("calls")) is not None:
        copies = calls.take(~calls["counted"])
        is_call &= find(mix(records["trace"], records["span_id"]), mix(copies["trace"], copies["span_id"])) < 0
    given = attributes.take(attributes["slot"] == Slot.ARGUMENTS)
    arguments = np.zeros(len(batch), np.uint64)
    np.add.at(arguments, given["record"], mix(given["value"]))
    rows = np.flatnonzero(is_call & (arguments != 0))
    _, call = factorize(mix(records["trace"][rows], records.get("tool_name", TEXT)[rows], arguments[rows]))
    most = np.full(len(batch.traces), np.nan)
    np.fmax.at(most, records["trace"][rows], np.bincount(call)[call])
    return most
