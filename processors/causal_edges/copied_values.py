"""Finds the tool result, chunk or memory in which each distinctive value of a tool's arguments was first seen."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...pipeline.vocabulary import Kind
from .dialogue import Source
from .ledger import Edge, Evidence, Ledger
from .spans import CLOCK_SLACK
from .steps import Step

_MOST_VALUES = 32
_SHORTEST, _SHORTEST_PROOF, _LONGEST, _MOST_SPACES = 4, 8, 256, 4
_MOST_SOURCES_SCANNED = 128
# An escaped line break is no part of the word after it.
_WORD = re.compile(r"(?:\\[nrt])*([A-Za-z0-9]+)")
_NOT_PLAIN_WORDS = re.compile(r"[0-9_/@]|\w[.:-]\w")
_ALPHANUMERIC = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")
_PROPAGATED, _OBSERVED, _INFERRED = Edge.value_propagated, Evidence.observed, Evidence.strongly_supported
_MODEL = Kind.model.value

_Origin = tuple[Step | None, Evidence]
_NO_ORIGIN: _Origin = None, Evidence.unknown


def trace_values(steps: list[Step], tools: list[Step], sources: list[Source], ledger: Ledger) -> None:
    """`tools` are those of the trace's steps whose arguments are known."""
    wanted = [(tool, _distinctive(tool.arguments)) for tool in tools]
    if not wanted:
        return
    index = None
    if len(sources) > _MOST_SOURCES_SCANNED:
        index = _index(sources, (value for _, values in wanted for _, value in values))
    opening = _opening(steps, sources)
    # A value that a model made up stays its own, even once a tool has echoed it.
    origins: dict[str, _Origin] = {}
    for tool, values in wanted:
        # Parallel calls were all written before any of them ran.
        author = tool.requester or tool
        written = author.start + CLOCK_SLACK
        for path, value in values:
            if value in origins:
                origin, evidence = origins[value]
            elif opening and any(_mentions(text, value) for text in opening):
                origin, evidence = origins[value] = _NO_ORIGIN
            else:
                candidates = sources[: author.heard] if index is None else _narrowed(sources, index, value, author)
                origin, evidence = origins[value] = _first_seen(value, candidates, written)
            if origin and origin.end <= written and origin.start <= author.start:
                ledger.edge(origin.row, tool.row, _PROPAGATED, evidence, "argument " + path)


def _distinctive(arguments: Any) -> list[tuple[str, str]]:
    """The path and text of the values that are unlikely to recur by chance: ids, paths, amounts, names."""
    found: list[tuple[str, str]] = []
    queue: list[tuple[str, Any]] = [("$", arguments)]
    for path, value in queue:
        kind = type(value)
        if kind is str:
            if _SHORTEST <= len(value) <= _LONGEST and value.count(" ") <= _MOST_SPACES:
                found.append((path, value))
        elif kind is dict and len(queue) < 4 * _MOST_VALUES:
            for key, item in value.items():
                queue.append((f"{path}.{key}", item))
        elif kind is list and len(queue) < 4 * _MOST_VALUES:
            queue += [(f"{path}[]", item) for item in value[:_MOST_VALUES]]
        elif (kind is int or kind is float) and len(text := str(value)) >= _SHORTEST and not text.endswith("00"):
            found.append((path, text))
    return found[:_MOST_VALUES]


def _opening(steps: list[Step], sources: list[Source]) -> list[str]:
    """What the user and the system prompt said, if something was fetched before a model call showed it.

    They said it first. But what was fetched may have been pasted into their words, and that is left out.
    """
    first_model = next((step for step in steps if step.kind == _MODEL), None)
    if first_model is None or first_model is steps[0]:
        return []
    before = sources[: first_model.heard]
    said = "\0".join(text for text, origin in before if origin is None)
    for fetched in [origin.bare_result or text for text, origin in before if origin][:_MOST_SOURCES_SCANNED]:
        said = said.replace(fetched.strip() or "\0", "\0")
    return [said]


def _first_seen(value: str, candidates: Iterable[Source], written: int) -> _Origin:
    for text, origin in candidates:
        if value in text and _mentions(text, value) and (origin is None or origin.end <= written):
            if _NOT_PLAIN_WORDS.search(value):
                return origin, _OBSERVED if len(value) >= _SHORTEST_PROOF else _INFERRED
            # Plain words turn up in any prose. They count only as a whole field.
            return (origin, _INFERRED) if text.strip() == value or _is_field(text, value) else _NO_ORIGIN
    return _NO_ORIGIN


def _is_field(text: str, value: str) -> bool:
    return f'"{value}"' in text or f'"{value}\\"' in text


def _mentions(text: str, value: str) -> bool:
    """Whether `value` stands in `text` other than inside a longer word or number."""
    at = text.find(value)
    while at >= 0:
        after = at + len(value)
        starts_word = text[at - 1 : at] not in _ALPHANUMERIC or text[at - 2 : at] in ("\\n", "\\r", "\\t")
        if starts_word and text[after : after + 1] not in _ALPHANUMERIC:
            return True
        at = text.find(value, after)
    return False


def _index(sources: list[Source], values: Iterable[str]) -> dict[str, list[int]]:
    """The sources that hold each word of the values. In a long trace, scanning for each value would be quadratic."""
    index: dict[str, list[int]] = {word: [] for value in values for word in _WORD.findall(value)}
    words = set(index)
    for place, (text, _) in enumerate(sources):
        for word in words.intersection(_WORD.findall(text)):
            index[word].append(place)
    return index


def _narrowed(sources: list[Source], index: dict[str, list[int]], value: str, author: Step) -> Iterator[Source]:
    recent = range(max(author.heard - _MOST_SOURCES_SCANNED, 0), author.heard)
    for place in min((index[word] for word in _WORD.findall(value)), key=len, default=recent)[:_MOST_SOURCES_SCANNED]:
        if place >= author.heard:
            return
        yield sources[place]
