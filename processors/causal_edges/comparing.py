"""When two records of a tool's name, arguments or result tell of the same thing."""

from typing import Any

from ..conversation.loose_json import as_text, parsed
from .steps import Step

_HANDOFF_AS_OFFERED, _HANDOFF_AS_RUN = HANDOFF_PREFIXES = ("transfer_to_", "handoff")
"""How the tool that passes control on is named for the model, and on its span."""

_NAME_SEPARATORS = ("_", ".", "-", ":", "/")
_SHORTEST_QUOTE = 16
_LONGEST_QUOTE = 256
_KEPT_WHEN_CUT, _SHARED_WHEN_CUT = 0.8, 32


def same_tool(requested: str, ran: str) -> bool:
    """An MCP server's tools are often offered to the model under a prefix. A handoff has a name of its own."""
    if requested == ran:
        return True
    if requested.startswith(_HANDOFF_AS_OFFERED) and ran.startswith(_HANDOFF_AS_RUN):
        return True
    longer, shorter = (requested, ran) if len(requested) > len(ran) else (ran, requested)
    return bool(shorter) and longer.endswith(shorter) and longer.removesuffix(shorter).endswith(_NAME_SEPARATORS)


def same_arguments(requested: Any, ran: Any) -> bool:
    """Defaults may have been filled in, types coerced, and the names of the arguments left out."""
    if requested == ran:
        return True
    if not isinstance(requested, dict):
        return as_text(requested) == as_text(ran)
    if not isinstance(ran, dict):
        return [as_text(value) for value in requested.values()] == [as_text(ran)]
    return all(key in ran and _alike(value, ran[key]) for key, value in requested.items())


def _alike(one: Any, other: Any) -> bool:
    return one == other or as_text(one) == as_text(other)


def changed_arguments(requested: Any, ran: Any) -> list[str]:
    """The names of the requested arguments that the tool got with another value."""
    if not isinstance(requested, dict) or not isinstance(ran, dict):
        return []
    return [key for key, value in requested.items() if key in ran and ran[key] != value]


def holds(text: str, tool: Step) -> bool:
    """Whether `text` is the tool's result, or quotes enough of it to leave no doubt."""
    result = tool.bare_result.strip()
    if len(result) < _SHORTEST_QUOTE:
        return bool(result) and result == text.strip()
    return result[:_LONGEST_QUOTE] in text or (result[0] in "{[" and parsed(result) == parsed(text))


def is_cut(text: str, tool: Step) -> bool:
    """Whether `text` starts or ends as the tool's result does and lacks a fifth of it. A summary is not a cut."""
    if len(text) > _KEPT_WHEN_CUT * len(tool.result):  # Its wrapping only adds to it.
        return False
    whole, shared = tool.bare_result, _SHARED_WHEN_CUT
    if len(text) > _KEPT_WHEN_CUT * len(whole) or len(whole) - len(text) < shared:
        return False
    return (text[:shared] == whole[:shared] or text[-shared:] == whole[-shared:]) and parsed(text) != parsed(whole)
