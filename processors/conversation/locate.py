"""Finds which texts hold each span's content, with column operations alone."""

import re
from typing import get_args

import numpy as np

from ...pipeline.batch import BODY, OWN, Batch
from ...pipeline.table import Table, find, mix, offsets_of, ranges, run_starts
from ...pipeline.texts import TEXT, Column
from ...pipeline.traces import parents
from ...pipeline.values import ValueType
from ...pipeline.vocabulary import Slot
from .message import Role

ROLES: tuple[Role, ...] = get_args(Role)

_ROLE_BY_SLOT = np.full(len(Slot), ROLES.index("user"), np.int8)
_ROLE_BY_SLOT[[Slot.SYSTEM, Slot.OUTPUT]] = ROLES.index("system"), ROLES.index("assistant")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_ON_SPAN, _ON_EVENT, _ON_LOG, _ON_COPY = 0, 1, 2, 4


def locate(batch: Batch, original: Column) -> Table:
    """A row for each text of content, sorted by span and slot, and then in the order of the conversation.

    span, slot, text
    role      the place in ROLES of the role to assume where the text names none
    piece     whether the text fills a hole in the frame before it
    """
    attributes = batch.attributes
    rows = np.flatnonzero(attributes["slot"] != 0)
    piece = attributes["type"] == int(ValueType.PIECE)
    starts = np.flatnonzero(~piece[rows])
    heads = rows[starts]
    values = attributes.take(heads).having(head=heads, size=np.diff(starts, append=len(rows)))
    values = values.take((values["slot"] != int(Slot.OTHER)) & (values["value"] != 0) & (values["item"] >= OWN))
    span = _spans_of(batch, values)
    values = values.having(span=span).take(span >= 0)
    values = _without_repeats(batch, values, original)
    rows = ranges(values["head"], values["size"])
    spread = {"span": original[values["span"]], "slot": values["slot"], "role": _roles(batch, values)}
    return Table(
        **{name: np.repeat(column, values["size"]) for name, column in spread.items()},
        text=attributes["value"][rows],
        piece=piece[rows],
    )


def _spans_of(batch: Batch, values: Table) -> Column:
    """The span that each value is about, or -1. A log names it by span id, or better by tool call id."""
    record = values["record"]
    on_log = ~batch.is_span[record]
    if not on_log.any():
        return record
    span = np.where(on_log, parents(batch)[record], record)
    call_id = batch.records.get("tool_call_id", TEXT)
    of_tool = np.flatnonzero(on_log & (call_id[record] != 0) & np.isin(values["slot"], (Slot.ARGUMENTS, Slot.RESULT)))
    tools = np.flatnonzero(batch.is_span & (call_id != 0))
    call = mix(batch.records["trace"], call_id)
    tool = np.append(tools, -1)[find(call[record[of_tool]], call[tools])]
    span[of_tool] = np.where(tool >= 0, tool, span[of_tool])
    return span


def _without_repeats(batch: Batch, values: Table, original: Column) -> Table:
    """Of each slot of each span, the values in the best place that has any, in order."""
    span, record, slot = values["span"], values["record"], values["slot"]
    group = original[span] * len(Slot) + slot
    order = np.argsort(group, kind="stable")
    if run_starts(group[order]).all():
        return values.take(order)
    place = np.select([record != span, values["item"] != OWN], [_ON_LOG, _ON_EVENT], _ON_SPAN)
    on_span = place == _ON_SPAN
    place = (place + _ON_COPY * (original[span] != span)) * len(batch) + span
    # Two attributes of a span tell the same thing twice, but for an answer, whose text and tool calls may stand apart.
    alone = on_span & (slot != Slot.OUTPUT)
    # Logs without a time of their own were observed in order.
    times = batch.records["end"][record], batch.records["start"][record]
    order = np.lexsort((np.where(alone, -values["size"], 0), *times, place, group))
    first = run_starts(group[order])
    best_place = place[order][first][np.cumsum(first) - 1]
    return values.take(order[first | ((place[order] == best_place) & ~alone[order])])


def _roles(batch: Batch, values: Table) -> Column:
    roles = _ROLE_BY_SLOT[values["slot"]]
    record, item = values["record"], values["item"]
    on_log, on_event = ~batch.is_span[record], (item > OWN) & (item < BODY)
    if not (on_log | on_event).any():
        return roles
    names = np.zeros(len(values), TEXT)
    log_names = np.where(batch.records["name"] != 0, batch.records["name"], batch.attribute("event.name"))
    names[on_log] = log_names[record[on_log]]
    first_event = offsets_of(batch.events["record"], len(batch))
    names[on_event] = batch.events["name"][first_event[record[on_event]] + item[on_event] - 1]
    named = batch.texts.map(names, _role_of_event, np.int8)
    return np.where((named >= 0) & (values["slot"] == Slot.INPUT), named, roles)


def _role_of_event(name: str) -> int:
    return ROLES.index(found[1]) if (found := _MESSAGE_EVENT.fullmatch(name)) else -1
