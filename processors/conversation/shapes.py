"""Recognises messages and their parts by shape, whichever provider or framework wrote them."""

from collections.abc import Iterable
from typing import Any

from .loose_json import as_list, as_text, first_of, parsed, unflattened
from .message import Message, Part, Role
from .tool_values import result_in

ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}

_LANGCHAIN_TYPES = ("system", "human", "ai", "tool", "AIMessageChunk")
_BODY_KEYS = ("parts", "content", "contents", "blocks")
_BODY_OR_TEXT_KEYS = (*_BODY_KEYS, "text", "refusal")
_MESSAGE_KEYS = {*_BODY_KEYS, "role", "id", "tool_call_id", "name", "finish_reason", "index", "refusal"}
_NEVER_IN_A_PART = {"role", "message", "finish_reason"}
_CALL_LIST_KEYS = ("tool_calls", "toolCalls", "function_call")
_MESSAGE_LIST_KEYS = ("messages", "contents", "choices", "candidates", "generations", "message", "kwargs")
_INPUT_KEYS = (*_MESSAGE_LIST_KEYS, "input", "inputs", "prompt")
_OUTPUT_KEYS = (*_MESSAGE_LIST_KEYS, "output", "outputs")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")

_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "refusal")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function", "function_call", "custom_tool_call")
_RESPONSE_TYPES = (
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "custom_tool_call_output",
)
_CALL_WRAPPERS = ("functionCall", "function_call", "toolUse", "toolRequest", "tool_call")
_RESPONSE_WRAPPERS = ("functionResponse", "function_response", "toolResult", "toolResponse")
_ATTACHMENT_KEYS = ("inlineData", "inline_data", "fileData", "file_data", "image", "media", "cachePoint")
_CALL_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "ref", "id")


def messages_in(value: Any, role: Role) -> list[Message]:
    """The messages in a message, a list of them or of parts, or a whole request or response.

    `role` is for content that names none.
    """
    opened = parsed(value)
    found = _messages(opened, role)
    if found is None:
        # Text that merely happens to be JSON, as a structured answer is, keeps its spelling.
        parts = _parts(opened if isinstance(opened, str) else as_text(value))
        found = [_message(role, parts, {})] if parts else []
    return found


def _messages(value: Any, role: Role) -> list[Message] | None:
    """None if `value` has no known shape."""
    if value is None:
        return []
    if isinstance(value, dict) and ("role" in value or not all(map(str.isdecimal, value))):
        return _messages_of_object(unflattened(value), role)
    if not isinstance(value, dict | list):
        return None
    items = [item for item in as_list(value) if item is not None]
    if items and len(parts := list(filter(None, map(_lone_part, items)))) == len(items):
        return [_message(role, _said(parts), {})]
    read = [_messages(parsed(item), role) for item in items]
    if items and all(found is None for found in read):
        return None
    return [
        message
        for item, found in zip(items, read, strict=True)
        for message in (messages_in(item, role) if found is None else found)
    ]


def _messages_of_object(fields: dict[str, Any], role: Role) -> list[Message] | None:
    if "lc" in fields or "type" in fields:
        match fields:
            case {"lc": 1, "id": [*_, str(kind)], "kwargs": dict(inner)} if "Message" in kind:
                return [_read_message(inner, _role(kind, role))]
            case {"type": kind, "data": dict(inner)} if kind in _LANGCHAIN_TYPES:
                return [_read_message(inner, _role(kind, role))]
            case {"type": kind, "content": _} if kind in _LANGCHAIN_TYPES:
                return [_read_message(fields, _role(kind, role))]
    if isinstance(fields.get("role"), str):
        return [_read_message(fields, role)]
    match fields:
        case {"message": dict(inner)} | {"content": {"parts": _} as inner}:  # a choice, candidate or generation
            reason = first_of(fields, ("finish_reason", "finishReason"))
            return _messages_of_object({"finish_reason": reason} | inner, role)
    if part := _lone_part(fields):
        return [_message(role, _said([part]), {})]
    if (enclosed := _enclosed(fields, role)) is not None:
        return enclosed
    has_body = fields.keys() & _BODY_KEYS and fields.keys() <= _MESSAGE_KEYS
    return [_read_message(fields, role)] if has_body or fields.keys() & _CALL_LIST_KEYS else None


def _enclosed(fields: dict[str, Any], role: Role) -> list[Message] | None:
    """The messages of a request or a response."""
    if role == "assistant":
        return _messages(inner, role) if (inner := first_of(fields, _OUTPUT_KEYS)) is not None else None
    if (inner := first_of(fields, _INPUT_KEYS)) is None:
        return None
    settings = fields.get("config")
    system = first_of(settings | fields if isinstance(settings, dict) else fields, _SYSTEM_KEYS)
    instructions = [Message("system", message.parts) for message in messages_in(system, "system")]
    return instructions + messages_in(inner, role)


def _role(name: Any, default: Role) -> Role:
    name = as_text(name)
    return ROLES.get(name) or ROLES.get(name.lower().removesuffix("chunk").removesuffix("message"), default)


def _read_message(fields: dict[str, Any], default_role: Role) -> Message:
    role = _role(fields.get("role"), default_role)
    body = first_of(fields, _BODY_OR_TEXT_KEYS)
    parts = _parts(None if body == '""' else body)
    if "contents" in fields and "content" in fields:  # OpenInference may give the text in both.
        parts += [part for part in _parts(fields["contents"]) if part not in parts]
    if isinstance(reasoning := first_of(fields, ("reasoning_content", "reasoning")), str) and reasoning:
        parts.insert(0, Part("reasoning", reasoning))
    extra = fields.get("additional_kwargs")
    if listed := first_of(fields, _CALL_LIST_KEYS) or (isinstance(extra, dict) and extra.get("tool_calls")):
        inline = {part.id for part in parts if part.type == "tool_call"}
        calls = [_call(call) for call in as_list(parsed(listed)) if isinstance(call, dict)]
        parts += [call for call in calls if (call.id or call.name) and not (call.id and call.id in inline)]
    return _message(role, parts, fields)


def _message(role: Role, parts: list[Part], fields: dict[str, Any]) -> Message:
    """A tool's answer is always a response part, in a message whose role is `tool`."""
    types = {part.type for part in parts}
    if types == {"tool_call_response"}:
        role = "tool"
    elif "tool_call" in types:
        role = "assistant"
        if "text" in types:  # OpenLLMetry repeats a call of the Responses API as a text.
            parts = [part for part in parts if not _spells_a_call(part)]
    elif role == "tool" and "tool_call_response" not in types:
        parts = [_response(fields, "\n".join(part.content for part in parts))]
    return Message(role, parts, as_text(first_of(fields, ("finish_reason", "finishReason", "stop_reason"))))


def _spells_a_call(part: Part) -> bool:
    spelled = parsed(part.content)
    return part.type == "text" and isinstance(spelled, dict) and spelled.get("type") in _CALL_TYPES


def _lone_part(value: Any) -> Part | None:
    """A part that stands outside any message."""
    return _part(value) if isinstance(value, dict) and _NEVER_IN_A_PART.isdisjoint(value) else None


def _parts(value: Any) -> list[Part]:
    return _said(map(_any_part, as_list(value)))


def _any_part(item: Any) -> Part:
    if isinstance(item, dict):
        return _part(item) or Part("other" if "type" in item else "text", as_text(item))
    return Part("text", as_text(item))


def _said(parts: Iterable[Part]) -> list[Part]:
    return [part for part in parts if part.content or part.type in ("tool_call", "tool_call_response")]


def _part(fields: dict[str, Any]) -> Part | None:
    kind = fields.get("type")
    if kind in _TEXT_TYPES:
        return Part("text", as_text(first_of(fields, ("content", "text", "refusal"))))
    if kind in ("reasoning", "thinking"):
        return Part("reasoning", result_in(first_of(fields, ("content", "text", "thinking", "summary")) or ""))
    if kind in _CALL_TYPES or (kind is None and "toolName" in fields):
        return _call(fields)
    if kind in _RESPONSE_TYPES:
        return _response(fields, first_of(fields, ("response", "result", "output", "content")))
    if kind is not None:
        return None
    if isinstance(inner := first_of(fields, _CALL_WRAPPERS), dict):
        return _call(inner)
    if isinstance(inner := first_of(fields, _RESPONSE_WRAPPERS), dict):
        return _response(inner, first_of(inner, ("response", "output", "content")))
    match fields:
        case {"message_content": dict(inner)}:
            return _part(inner) or Part("other", as_text(inner))
        case {"reasoningContent": {"reasoningText": {"text": str(text)}}} | {"thought": True, "text": str(text)}:
            return Part("reasoning", text)
        case {"text": str(text), **rest} if rest.keys() <= {"thought", "thoughtSignature", "metadata", "block_type"}:
            return Part("text", text)
    return Part("other", as_text(fields)) if isinstance(first_of(fields, _ATTACHMENT_KEYS), dict) else None


def _call(fields: dict[str, Any]) -> Part:
    for wrapper in ("tool_call", "function"):
        if isinstance(inner := fields.get(wrapper), dict):
            fields = fields | inner
    return Part(
        "tool_call",
        id=as_text(first_of(fields, _CALL_ID_KEYS)),
        name=as_text(first_of(fields, ("name", "toolName"))),
        arguments=parsed(first_of(fields, ("arguments", "args", "input"))),
    )


def _response(fields: dict[str, Any], value: Any) -> Part:
    marked = isinstance(value, dict) and value.get("type") in ("error-text", "error-json")
    return Part(
        "tool_call_response",
        id=as_text(first_of(fields, _CALL_ID_KEYS)),
        name=as_text(first_of(fields, ("name", "toolName"))),
        response=value if isinstance(value, str) else result_in(value),
        failed=marked
        or fields.get("is_error") is True
        or fields.get("failed") is True
        or fields.get("status") == "error",
    )
