"""Where a dialect finds a value: in an attribute, or somewhere inside one."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import re2

from ...pipeline.settings import checked_pattern
from .responses import read_response, read_usage

PSEUDO_KEYS = ("$name", "$scope", "$resource", "$log", "$body")
_GRAMMAR = re.compile(r"(\S+)(?: (->|~) (\S.*)| (as) (response|usage))?")


def parse_json(text: bytes | memoryview | msgspec.Raw, decode: Callable[[Any], Any] = msgspec.json.decode) -> Any:
    """None for what is not JSON, or not of the decoder's type."""
    try:
        return decode(text)
    except (ValueError, RecursionError):
        return None


class Document(dict[str, Any]):
    """An attribute's text. `document[reading]` is worked out only if a source needs it, and then once."""

    def __init__(self, text: bytes) -> None:
        self.text = text

    def __missing__(self, reading: str) -> Any:
        if reading == "json":
            result = parse_json(self.text)
        elif reading == "usage":
            result = read_usage(self.text)
        else:
            try:
                result = read_response(self["json"])
            except RecursionError:
                result = {}
        self[reading] = result
        return result


@dataclass(frozen=True)
class Source:
    key: str
    read: Callable[[Document, str], Any] | None = None
    """Finds a field inside the value. Without it, the whole value is the field's."""

    @staticmethod
    def parse(text: str) -> Source:
        parts = _GRAMMAR.fullmatch(text)
        if parts is None:
            raise ValueError("a source is KEY, KEY -> json/path, KEY ~ (regex), KEY as response or KEY as usage")
        key, operator, operand = parts[1], parts[2] or parts[4], parts[3] or parts[5]
        if key.startswith("$") and key not in PSEUDO_KEYS:
            raise ValueError(f"{key} is not one of {', '.join(PSEUDO_KEYS)}")
        match operator:
            case "->":
                return Source(key, _path_reader([step for step in operand.split("/") if step]))
            case "~":
                return Source(key, _regex_reader(operand))
            case "as":
                return Source(key, lambda document, field: document[operand].get(field))
        return Source(key)


def _path_reader(path: list[str]) -> Callable[[Document, str], Any]:
    # Looking for the last name is far cheaper than parsing, and it is usually not there.
    telltale = next((f'"{step}"'.encode() for step in reversed(path) if step.isidentifier() and step.isascii()), b"")

    def read(document: Document, _: str) -> Any:
        if telltale not in document.text:
            return None
        value = document["json"]
        for step in path:
            if isinstance(value, dict):
                value = value.get(step)
            elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                return None
        return value

    return read


def _regex_reader(pattern: str) -> Callable[[Document, str], Any]:
    regex = re2.compile(checked_pattern(pattern).encode())
    if regex.groups != 1:
        raise ValueError(f"{pattern} needs exactly one (group), around the value")

    def read(document: Document, _: str) -> str | None:
        found = regex.search(document.text)
        value = found[1] if found else None
        return value.decode(errors="replace") if value else None

    return read
