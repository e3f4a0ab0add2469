"""Templates, and what they word things with. All that they are given is escaped."""

import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from aiohttp import web

from .. import output
from ..worksheet_text import MEANING_OF_EVIDENCE
from .charts import worded_score

_DEEPEST_UNFOLDING = 12
_EDGE_VERBS = {
    "requested": "asked for",
    "result_injected": "gave its result to",
    "value_propagated": "supplied a value to",
    "retried_by": "was retried by",
    "delegated": "delegated to",
    "merged_into": "was merged into",
    "retrieved_into": "retrieved text for",
    "memory_injected": "recalled a memory for",
    "compacted_into": "was compacted for",
    "resumed_by": "was resumed by",
    "mcp_call": "called over MCP",
    "link": "is linked to",
    "part_of": "is part of",
    "followed_by": "came before",
}
_SOURCES = {
    "system": "System prompt",
    "tools": "Tool definitions",
    "user": "User",
    "history": "History",
    "tool_results": "Tool results",
    "retrieval": "Retrieval",
    "memory": "Memory",
    "unattributed": "Not attributed",
}
_COSTS = {"input": "Input", "cache": "Cache", "output": "Output"}


def page(template: str, status: int = 200, **values: Any) -> web.Response:
    reader = values["visit"].reader if "visit" in values else None
    html = _templates.get_template(f"{template}.html").render({"reader": reader} | values)
    return web.Response(text=html, status=status, content_type="text/html")


def unfolded(value: Any, depth: int = 0) -> Any:
    """With each text that holds a JSON object or array replaced by it. What lies too deep is JSON text instead."""
    if depth >= _DEEPEST_UNFOLDING:
        return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value
    if isinstance(value, dict):
        return {key: unfolded(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [unfolded(item, depth + 1) for item in value]
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"[')):
        try:
            return unfolded(msgspec.json.decode(value), depth + 1)
        except (ValueError, RecursionError):
            pass
    return value


def context_of(call: dict[str, Any]) -> list[tuple[str, str, float]]:
    """The style, label and tokens of each source of a call's input."""
    tokens = {source: call.get(f"context_{source}") or 0 for source in _SOURCES}
    tokens["unattributed"] = (call["input_tokens"] or 0) - sum(tokens.values())
    return [(source, label, tokens[source]) for source, label in _SOURCES.items() if tokens[source] > 0]


def costs_of(call: dict[str, Any]) -> list[tuple[str, str, float]]:
    return [(part, label, cost) for part, label in _COSTS.items() if (cost := call[f"{part}_cost_usd"])]


def contrasted(a: str | None, b: str | None) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]]:
    """Two short texts in pieces, each with whether the other text lacks it."""
    ours, theirs = (re.findall(r"<\w+:\w+>|[A-Za-z0-9_]+|\W|\w", text or "") for text in (a, b))
    changes = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return (
        [("".join(ours[start:end]), how != "equal") for how, start, end, _, _ in changes if start < end],
        [("".join(theirs[start:end]), how != "equal") for how, _, _, start, end in changes if start < end],
    )


def _percent(share: float | None) -> str:
    """Never rounds a little to nothing, or nearly all to all."""
    if share and 0 < share < 0.01:
        return "<1%"
    return ">99%" if share and 0.99 < share < 1 else output.percent(share)


def _words(name: str) -> str:
    return name.replace("_", " ")


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "url": lambda path, **query: f"{path}?{urlencode(query)}",
    "context_of": context_of,
    "costs_of": costs_of,
    "sources": _SOURCES,
    "costs": _COSTS,
    "contrasted": contrasted,
    "number_of": output.count,
    "money_of": output.money,
    "duration_of": output.duration,
    "meaning_of_evidence": MEANING_OF_EVIDENCE,
}
_templates.filters |= {
    "number": output.count,
    "money": output.money,
    "duration": output.duration,
    "when": output.when,
    "score": worded_score,
    "percent": _percent,
    "plural": output.plural,
    "words": _words,
    "verb": lambda edge: _EDGE_VERBS.get(edge) or _words(edge),
    "unfolded": unfolded,
    "plain": msgspec.to_builtins,
    "numbered": lambda items: list(enumerate(items)),
}
