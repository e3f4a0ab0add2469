"""Tool arguments, results and definitions, and documents, out of the wrappings that frameworks put around them."""

from typing import Any

import msgspec

from .loose_json import as_list, as_text, first_of, parsed, unflattened
from .message import Document, ToolDefinition

_PYTHON_CALL = {"args", "kwargs", "sanitize_inputs_outputs"}
_RESULT_MARKS = {"lc", "type", "content", "raw_output", "request", "output", "result"}
"""Each wrapping of a result has one of these keys."""
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_DEFINITION_WRAPPERS = (
    *("tools", "functionDeclarations", "function_declarations", "function", "toolSpec", "tool", "json_schema"),
    *("config", "toolConfig", "kwargs"),
)
_DOCUMENT_WRAPPERS = ("documents", "document", "records", "memories", "results", "output", "outputs", "node", "kwargs")
_DOCUMENT_TEXT = ("content", "page_content", "pageContent", "text", "memory")
_DOCUMENT_ID = ("id", "chunk_id", "memory_id", "id_")
_DOCUMENT_KEYS = {*_DOCUMENT_TEXT, *_DOCUMENT_ID, "score", "metadata"}


def arguments_in(value: Any) -> Any:
    value = parsed(value)
    match value:
        case dict() if "args" not in value and "kwargs" not in value and "input_str" not in value:
            return value
        case {"input_str": spelled}:  # LangChain's callback
            return parsed(value.get("inputs") or spelled)
        case {"name": str(), "args": arguments} if "callId" in value or value.get("type") == "tool_call":
            return arguments
        case {"kwargs": dict(named)} if value.keys() <= _PYTHON_CALL and not value.get("args"):
            return named
        case {"args": [only]} if value.keys() <= _PYTHON_CALL and value.get("kwargs") == {}:
            return only
        case [{"role": _, "parts": [{"type": "tool_call", "arguments": arguments}]}]:
            return parsed(arguments)
    return value


def result_in(value: Any) -> str:
    """The text that the tool returned. JSON that was not wrapped keeps its spelling."""
    opened = parsed(value)
    inner = _wrapped_result(opened)
    if inner is not None:
        return result_in(inner)
    if isinstance(value, str) and value.startswith('"') and opened is not value:
        return result_in(msgspec.json.decode(value))
    return as_text(value)


def _wrapped_result(value: Any) -> Any:
    if isinstance(value, dict) and _RESULT_MARKS.isdisjoint(value):
        return None
    match value:
        case {"lc": 1, "kwargs": dict(inner)} | {"type": "tool", "data": dict(inner)}:
            return inner
        case {"tool_call_id": _, "content": inner} | {"tool_name": _, "raw_output": inner}:
            return inner
        case {"type": "json" | "text" | "error-json" | "error-text" | "content", "value": inner}:
            return inner
        case {"request": _, "response": {"responseParts": [{"functionResponse": {"response": inner}}, *_]}}:
            return inner
        case [{"role": _, "parts": [{"type": "tool_call_response", "response": inner}]}] | [{"json": inner}]:
            return inner
        case {"output": inner, **rest} | {"result": inner, **rest} if rest.keys() <= {"kwargs"}:
            return inner if rest or isinstance(inner, str) or _wrapped_result(inner) is not None else None
        case {"content": list(blocks), **rest} if rest.keys() <= {"isError", "structuredContent", "_meta"}:
            return _wrapped_result(blocks)
        case [_, *_] if all(map(_is_text_block, value)):
            return "\n".join(block["text"] for block in value)
    return None


def _is_text_block(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and isinstance(block.get("text"), str)
        and (len(block) == 1 or block.get("type") in ("text", "input_text"))
    )


def definitions_in(value: Any) -> list[ToolDefinition]:
    """The tools in a list of definitions, or in a whole request."""
    found: list[ToolDefinition] = []
    for item in map(parsed, as_list(parsed(value))):
        if isinstance(item, list):
            found += definitions_in(item)
        elif isinstance(item, dict) and "role" not in item:
            fields = unflattened(item)
            if (inner := first_of(fields, _DEFINITION_WRAPPERS)) is not None:
                found += definitions_in(inner)
            elif isinstance(name := fields.get("name"), str):
                schema = parsed(first_of(fields, _SCHEMA_KEYS))
                found.append(ToolDefinition(name, as_text(fields.get("description")), schema))
    return found


def documents_in(value: Any) -> list[Document]:
    found: list[Document] = []
    for item in as_list(parsed(value)):
        if isinstance(item, list):
            found += documents_in(item)
        elif not isinstance(item, dict):
            found += [Document(as_text(item))] if item else []
        elif isinstance(inner := first_of(fields := unflattened(item), _DOCUMENT_WRAPPERS), dict | list):
            found += documents_in(inner)
        else:
            text = first_of(fields, _DOCUMENT_TEXT)
            name = as_text(first_of(fields, _DOCUMENT_ID))
            score = fields.get("score")
            content = "" if text is None and name else result_in(item if text is None else text)
            nested = parsed(fields.get("metadata"))
            others = {key: value for key, value in fields.items() if key not in _DOCUMENT_KEYS}
            others |= nested if isinstance(nested, dict) else {}
            found.append(Document(content, name, score if isinstance(score, int | float) else None, others))
    return found
