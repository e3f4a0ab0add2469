"""Finds where the messages stand in a JSON value, without parsing or copying them."""

from __future__ import annotations

import secrets
import struct
from collections.abc import Hashable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from pyarrow import py_buffer
from xxhash import xxh3_64_intdigest

from .sources import parse_json

MESSAGE = np.dtype([("start", "=i8"), ("size", "=i8"), ("digest", "=u8")])
"""Where a message starts in its value, and what tells it from others within this process."""
_pack = struct.Struct("=qqQ").pack
_SEED = secrets.randbits(64)
"""So that no sender can aim at a collision."""

_DEEPEST_LIST = 4
_OPENING_BRACE, _OPENING_BRACKET, _CLOSING_BRACKET, _COMMA = b"{[],"
_SMALLEST_REMEMBERED = 1024
_MEMO_BYTES = 1 << 20
_BYTES_PER_CONVERSATION = 250


class _Holder(msgspec.Struct, gc=False):
    """The keys under which an object may hold its messages, the likeliest first."""

    messages: _Held = None
    contents: _Held = None
    input: _Held = None
    prompt: _Held = None
    documents: _Held = None
    inputs: _Held = None
    outputs: _Held = None
    output: _Held = None
    kwargs: _Held = None


_Held = list[msgspec.Raw] | _Holder | str | float | bool | None
_decode = msgspec.json.Decoder(list[msgspec.Raw] | _Holder).decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def find_messages(text: memoryview | bytes, depth: int = _DEEPEST_LIST, shift: int = 0) -> bytes:
    """A packed MESSAGE for each object of the list that `text` is, or holds. Starts count from `shift`."""
    if text[0] not in b"[{":
        return b""
    messages = _objects_in(_opened(text), depth)
    if not messages:
        return b""
    shift -= py_buffer(text).address  # A Raw is a view of the text that it was read from.
    return b"".join([_pack(each.address + shift, each.size, xxh3_64_intdigest(each, _SEED)) for each in messages])


def _opened(text: memoryview | bytes | msgspec.Raw) -> Any:
    try:
        return _decode(text)
    except msgspec.ValidationError:
        # A member is a number that no float holds, such as 1e999. The others are then opened one by one.
        members = parse_json(text, _decode_members) or {}
        return _Holder(*map(members.get, _Holder.__struct_fields__))
    except (ValueError, RecursionError):
        return None


def _objects_in(held: Any, depth: int) -> list[Any]:
    if type(held) is msgspec.Raw:
        held = _opened(held)
    if type(held) is list:
        items = list(map(py_buffer, held))
        if {item[0] for item in items} == {_OPENING_BRACE}:
            return items
        # LangChain puts the messages of one call into a list of calls.
        inner = held if len(held) == 1 else []
    else:
        inner = filter(None, msgspec.structs.astuple(held)) if type(held) is _Holder else []
    for each in inner if depth else ():
        if items := _objects_in(each, depth - 1):
            return items
    return []


class _Conversation(NamedTuple):
    """A list that was read before, up to its closing bracket."""

    size: int
    digest: int
    messages: bytes


class RecentLists:
    """A call's input usually extends the one before it in its thread, so only what is new is read."""

    def __init__(self) -> None:
        self._latest: dict[Hashable, _Conversation] = {}
        self._bytes = 0

    def find_messages(self, text: memoryview, thread: Hashable) -> bytes:
        if len(text) < _SMALLEST_REMEMBERED or text[0] != _OPENING_BRACKET or text[-1] != _CLOSING_BRACKET:
            return find_messages(text)
        messages = self._continued(text, thread) or find_messages(text)
        if messages and text[1] == _OPENING_BRACE:
            self._latest[thread] = _Conversation(len(text) - 1, xxh3_64_intdigest(text[:-1], _SEED), messages)
            self._bytes += len(messages) + _BYTES_PER_CONVERSATION
            while self._bytes > _MEMO_BYTES:
                self._forget(next(iter(self._latest)))
        return messages

    def _continued(self, text: memoryview, thread: Hashable) -> bytes:
        earlier = self._forget(thread)
        if earlier is None or earlier.size >= len(text) or text[earlier.size] != _COMMA:
            return b""
        if xxh3_64_intdigest(text[: earlier.size], _SEED) != earlier.digest:
            return b""
        added = find_messages(b"[" + text[earlier.size + 1 :], depth=0, shift=earlier.size)
        return added and earlier.messages + added

    def _forget(self, thread: Hashable) -> _Conversation | None:
        conversation = self._latest.pop(thread, None)
        if conversation is not None:
            self._bytes -= len(conversation.messages) + _BYTES_PER_CONVERSATION
        return conversation
