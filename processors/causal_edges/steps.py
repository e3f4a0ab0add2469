"""The model and tool calls of the traces that have content, as objects, each with what is new in it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from ...pipeline.table import Table, run_starts
from ...pipeline.texts import Column
from ...pipeline.vocabulary import Kind, Slot
from ..conversation import Message
from ..conversation.conversations import first_appearances, is_sent
from ..conversation.reading import read
from ..conversation.tool_values import arguments_in, result_in
from .ledger import Evidence
from .spans import Spans


class Step(msgspec.Struct, eq=False, gc=False):
    row: int
    kind: int
    start: int
    end: int
    name: str
    call_id: str
    sent: list[Message] = []
    """The messages in a model call's input that no earlier call of the trace had."""
    answered: list[Message] = []
    arguments: Any = None
    result: str = ""
    """As it was recorded, in the framework's wrapping."""
    requester: Step | None = None
    receiver: int = -1
    """The row of the first model call that got the result."""
    id_evidence: Evidence = Evidence.observed
    """How sure it is that `call_id` is this call's, since it may come from the request."""
    heard: int = 0
    """How many of the trace's sources there were when it began."""
    _unwrapped: str = ""

    @property
    def bare_result(self) -> str:
        self._unwrapped = self._unwrapped or read(self.result.encode(), result_in, self.result)
        return self._unwrapped


def steps_by_trace(spans: Spans) -> Iterator[list[Step]]:
    """Each trace's calls, retrievals and recalls, in order."""
    entries = spans.conversations.entries
    if not len(entries):
        return
    has_content = np.zeros(len(spans.batch.traces), bool)
    has_content[spans.trace[entries["span"]]] = True
    rows = spans.of_kind(Kind.model, Kind.tool, Kind.handoff, Kind.retrieval, Kind.memory)
    rows = rows[has_content[spans.trace[rows]]]
    if not run_starts(spans.trace[rows], spans.start[rows]).all():
        rows = rows[np.lexsort((spans.end[rows], spans.start[rows], spans.trace[rows]))]
    numbers = (column.tolist() for column in (rows, spans.kind[rows], spans.start[rows], spans.end[rows]))
    texts = (spans.batch.texts.strings_of(spans.column(name)[rows]) for name in ("tool_name", "tool_call_id"))
    steps = list(map(Step, *numbers, *texts))
    place = np.full(len(spans.batch), -1)
    place[rows] = np.arange(len(rows))
    entries = entries.having(step=place[entries["span"]])
    of_step, of_model = entries["step"] >= 0, spans.kind[entries["span"]] == int(Kind.model)
    _add_messages(spans, steps, entries, of_step & of_model)
    _add_tool_values(spans, steps, entries.take(of_step & ~of_model))
    bounds = [*np.flatnonzero(run_starts(spans.trace[rows])).tolist(), len(rows)]
    yield from (steps[begin:stop] for begin, stop in pairwise(bounds))


def _add_messages(spans: Spans, steps: list[Step], entries: Table, among: Column) -> None:
    sent = entries.take(among & is_sent(entries))
    new = sent.take(first_appearances(sent, spans.trace[sent["span"]]))
    for place, messages in zip(new["step"].tolist(), spans.conversations.messages(new), strict=True):
        steps[place].sent += messages
    answers = entries.take(among & (entries["slot"] == int(Slot.OUTPUT)))
    for place, messages in zip(answers["step"].tolist(), spans.conversations.messages(answers), strict=True):
        steps[place].answered += messages


def _add_tool_values(spans: Spans, steps: list[Step], entries: Table) -> None:
    for place, text in _whole_values(spans, entries, Slot.ARGUMENTS):
        steps[place].arguments = read(bytes(text), arguments_in, None)
    for place, text in _whole_values(spans, entries, Slot.RESULT):
        steps[place].result = str(text, "utf-8")


def _whole_values(spans: Spans, entries: Table, slot: Slot) -> Iterator[tuple[int, bytes | memoryview]]:
    entries = entries.take(entries["slot"] == int(slot))
    first = run_starts(entries["span"])
    rows = entries["span"][first].tolist()
    texts: list[bytes | memoryview] = list(spans.batch.texts.views(entries["text"][first]))
    for split in set((np.cumsum(first)[~first] - 1).tolist()):
        texts[split] = spans.conversations.whole(rows[split], slot) or b""
    return zip(entries["step"][first].tolist(), texts, strict=True)
