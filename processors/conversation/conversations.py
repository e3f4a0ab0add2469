"""The content of a batch of traces, parsed when it is first asked for and once for each distinct text."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse, takewhile
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.content import Value
from ...pipeline.table import Table, factorize, mix, run_starts
from ...pipeline.texts import Column, Texts
from ...pipeline.vocabulary import Slot
from .locate import ROLES, locate
from .message import Content, Document, Message, Role, ToolDefinition
from .reading import common_message, read, read_definitions, read_messages
from .tool_values import arguments_in, documents_in, result_in

_SLOTS = len(Slot)


@dataclass
class _Memo:
    """What was worked out for one pool of texts. It is shared by all who read that pool, and goes when it goes."""

    common: dict[int, Message | None] = field(default_factory=dict)
    """These name their role, so an answer is not read again when it comes back as history."""
    uncommon: dict[tuple[int, Role], tuple[Message, ...]] = field(default_factory=dict)
    definitions: dict[int, list[ToolDefinition]] = field(default_factory=dict)
    documents: dict[tuple[int, ...], list[Document]] = field(default_factory=dict)
    located: tuple[Table, Column, Table] | None = None


_memos: WeakKeyDictionary[Texts, _Memo] = WeakKeyDictionary()


def forget_content(batch: Batch) -> None:
    """Frees what has been parsed. Whoever reads the batch after this parses it again."""
    _memos.pop(batch.texts, None)


class Conversations:
    """`of` gives one span's content. Code that handles every span starts from `entries` instead."""

    def __init__(self, batch: Batch, original: Column | None = None) -> None:
        """`original` gives, for each record, the row of the call that it is a copy of, or else its own.

        With it, a copy's content is its original's, wherever that has none of its own.
        """
        self.batch = batch
        self._memo = _memos.setdefault(batch.texts, _Memo())
        original = np.arange(len(batch)) if original is None else original
        located = self._memo.located
        if located is None or located[0] is not batch.attributes or not np.array_equal(located[1], original):
            located = self._memo.located = batch.attributes, original, locate(batch, original)
        self.entries = located[2]
        """The texts of content, as `locate` describes them."""

    def of(self, row: int) -> Content:
        sent = _joined(self._messages(row, Slot.INPUT))
        leading = list(takewhile(lambda message: message.role == "system", sent))
        beside = [message for message in self._messages(row, Slot.SYSTEM) if message not in leading]
        return Content(
            system=beside + leading,
            input=sent[len(leading) :],
            output=_joined(self._messages(row, Slot.OUTPUT)),
            tools=self.tools_of(row),
            arguments=self.arguments_of(row),
            result=self.result_of(row),
            documents=self.documents_of(row),
        )

    def tools_of(self, row: int) -> list[ToolDefinition]:
        entries = self.entries_of(row, Slot.TOOLS)
        if not len(entries):  # They may be part of a whole request.
            entries = self.entries_of(row, Slot.INPUT)
            entries = entries.take(~entries["piece"])
        return [tool for tools in self.definitions(entries["text"]) for tool in tools]

    def arguments_of(self, row: int) -> Any:
        text = self.whole(row, Slot.ARGUMENTS)
        return None if text is None else read(text, arguments_in, None)

    def result_of(self, row: int) -> str | None:
        text = self.whole(row, Slot.RESULT)
        return None if text is None else read(text, result_in, text.decode())

    def documents_of(self, row: int) -> list[Document]:
        ids, known = tuple(self.texts_of(row, Slot.DOCUMENTS)), self._memo.documents
        if ids not in known:
            known[ids] = [found for text in self._values(row, Slot.DOCUMENTS) for found in read(text, documents_in, [])]
        return known[ids]

    def whole(self, row: int, slot: Slot) -> bytes | None:
        """A span's value in `slot`, as it was sent."""
        return next(iter(self._values(row, slot)), None)

    def entries_of(self, row: int, slot: Slot) -> Table:
        return self.entries.take(np.arange(*self._bounds(row, slot)))

    def texts_of(self, row: int, slot: Slot) -> list[int]:
        """The text ids of those entries."""
        return self.entries["text"][slice(*self._bounds(row, slot))].tolist()

    def messages(self, entries: Table) -> list[tuple[Message, ...]]:
        """The messages in each entry: one, as a rule."""
        ids, common = entries["text"].tolist(), self._memo.common
        if missing := list(filterfalse(common.__contains__, dict.fromkeys(ids))):
            texts = self.batch.texts.views(np.array(missing))
            common.update(zip(missing, map(common_message, texts), strict=True))
        return [
            (message,) if (message := common[text_id]) else self._uncommon(text_id, ROLES[role])
            for text_id, role in zip(ids, entries["role"].tolist(), strict=True)
        ]

    def definitions(self, ids: Column) -> list[list[ToolDefinition]]:
        """The tool definitions in each text."""
        wanted, known = ids.tolist(), self._memo.definitions
        for text_id in set(wanted).difference(known):
            known[text_id] = read_definitions(self.batch.texts[text_id])
        return list(map(known.__getitem__, wanted))

    def _uncommon(self, text_id: int, role: Role) -> tuple[Message, ...]:
        known = self._memo.uncommon
        if (text_id, role) not in known:
            known[text_id, role] = read_messages(self.batch.texts[text_id], role)
        return known[text_id, role]

    def _bounds(self, row: int, slot: Slot) -> list[int]:
        """Where a span's entries in `slot` start and end."""
        place = row * _SLOTS + slot
        return self._places.searchsorted((place, place + 1)).tolist()

    @cached_property
    def _places(self) -> Column:
        return self.entries["span"] * _SLOTS + self.entries["slot"]

    def _messages(self, row: int, slot: Slot) -> list[Message]:
        return [message for messages in self.messages(self.entries_of(row, slot)) for message in messages]

    def _values(self, row: int, slot: Slot) -> list[bytes]:
        entries = self.entries_of(row, slot)
        values: list[Value] = []
        texts = map(bytes, self.batch.texts.views(entries["text"]))
        for text, piece in zip(texts, entries["piece"].tolist(), strict=True):
            if piece:
                values[-1].pieces.append(text)
            else:
                values.append(Value(0, "", 0, slot, text, []))
        return [value.text for value in values]


def is_sent(entries: Table) -> Column:
    """A mask of the entries that are a model call's instructions or input."""
    return (entries["slot"] == int(Slot.INPUT)) | (entries["slot"] == int(Slot.SYSTEM))


def reading_codes(entries: Table) -> Column:
    """A number for each entry, equal for those that hold the same messages."""
    return entries["text"].astype(np.int64) * len(ROLES) + entries["role"]


def first_appearances(entries: Table, trace: Column) -> Column:
    """A mask of the entries that no earlier span of their trace has. What a span says twice is new the second time."""
    key = trace << 32 | entries["text"]
    within_span = entries["span"] << 32 | entries["text"]
    if not run_starts(np.sort(within_span)).all():
        order = np.argsort(within_span, kind="stable")
        places = np.arange(len(order))
        repeats = np.empty_like(order)
        repeats[order] = places - np.maximum.accumulate(np.where(run_starts(within_span[order]), places, 0))
        key = mix(key, repeats)
    return run_starts(np.maximum.accumulate(factorize(key)[1]))


def _joined(messages: list[Message]) -> list[Message]:
    """With one message for each turn of the model, whose reasoning, text and tool calls may have come apart."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else None
        if last and last.role == message.role == "assistant" and not (last.text and message.text):
            added = [part for part in message.parts if not (part.id and part in last.parts)]
            joined[-1] = Message("assistant", last.parts + added, last.finish_reason or message.finish_reason)
        else:
            joined.append(message)
    return joined
