"""From one stored text to what it holds. Nothing here raises: what has no known shape is text."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from ...pipeline.content import HOLE
from .loose_json import parsed
from .message import Message, Part, Role, ToolDefinition
from .shapes import messages_in
from .tool_values import definitions_in

_ONLY_HOLES = re.compile(rb'\[\0(, ?\0)*\]|\{"\d+":\0(,"\d+":\0)*\}')
"""The commonest frames. They say nothing, so they need not be parsed."""
_FIRST_CALL = "message.tool_calls.0.tool_call."
_M = ord("m")


class _Function(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    arguments: str


class _Call(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str
    function: _Function
    type: Literal["function"] = "function"


class _Nested(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A message of the GenAI conventions, which has `parts`, or of OpenAI's chat API."""

    role: Role
    parts: list[Part] | None = None
    finish_reason: str | None = None
    name: str | None = None
    content: str | None = None
    tool_call_id: str = ""
    tool_calls: list[_Call] | None = None


class _Flattened(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An OpenInference message that holds one part."""

    role: Role = msgspec.field(name="message.role")
    content: str = msgspec.field(name="message.content", default="")
    tool_call_id: str = msgspec.field(name="message.tool_call_id", default="")
    call_id: str = msgspec.field(name=_FIRST_CALL + "id", default="")
    function: str = msgspec.field(name=_FIRST_CALL + "function.name", default="")
    arguments: str | None = msgspec.field(name=_FIRST_CALL + "function.arguments", default=None)
    name: str = msgspec.field(name="message.name", default="")


_decode_nested = msgspec.json.Decoder(_Nested).decode
_decode_flattened = msgspec.json.Decoder(_Flattened).decode


def read_messages(text: bytes, role: Role) -> tuple[Message, ...]:
    return () if _ONLY_HOLES.fullmatch(text) else tuple(read(text, lambda value: messages_in(value, role), ()))


def read_definitions(text: bytes) -> list[ToolDefinition]:
    return [] if _ONLY_HOLES.fullmatch(text) else read(text, definitions_in, [])


def read(text: bytes, reader: Callable[[Any], Any], if_too_deep: Any) -> Any:
    """What `reader` makes of a text, or of a frame without its pieces."""
    try:
        return reader(text.replace(HOLE, b"null").decode(errors="replace"))
    except RecursionError:
        return if_too_deep


def common_message(text: bytes | memoryview) -> Message | None:
    """A shortcut for the plainest messages, which are most: a typed decoder does the work of `messages_in`."""
    try:
        if text[2] == _M:  # As in `{"message.role"`.
            return _of_flattened(_decode_flattened(text))
        return _of_nested(_decode_nested(text))
    except (ValueError, IndexError, RecursionError):
        return None


def _of_nested(message: _Nested) -> Message | None:
    role, parts, finish_reason = message.role, message.parts, message.finish_reason or ""
    if message.tool_calls:
        if parts is not None or message.content:
            return None
        calls = [Part("tool_call", "", c.id, c.function.name, parsed(c.function.arguments)) for c in message.tool_calls]
        return Message("assistant", calls, finish_reason)
    if not parts:
        return _of_text(message, finish_reason) if parts is None else None
    for part in parts:
        if role == "tool":
            if part.type != "tool_call_response" or part.content or part.arguments is not None:
                return None
        elif part.type == "tool_call" and role == "assistant" and not (part.content or part.response):
            if isinstance(part.arguments, str):
                part.arguments = parsed(part.arguments)
        elif part.type != "text" or part.content[:1] in '{"':
            return None
    return Message(role, parts, finish_reason)


def _of_flattened(message: _Flattened) -> Message | None:
    if not message.function:
        return None if message.call_id or message.arguments is not None else _of_text(message, "")
    call = Part("tool_call", "", message.call_id, message.function, parsed(message.arguments))
    return None if message.content else Message("assistant", [call])


def _of_text(message: _Nested | _Flattened, finish_reason: str) -> Message | None:
    text = message.content
    if not text or text == '""':
        return None
    if message.role != "tool":
        return Message(message.role, [Part("text", text)], finish_reason)
    response = Part("tool_call_response", "", message.tool_call_id, message.name or "", None, text)
    return Message("tool", [response], finish_reason)
