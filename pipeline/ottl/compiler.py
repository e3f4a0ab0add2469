"""From a condition's text to a function of a batch. Every mistake is a `ValueError`, raised while the config loads."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import msgspec

from ..config.source import suggestion
from ..settings import checked_pattern, seconds
from .converters import CONVERTERS, index
from .operands import ERROR, Operand, apply, calculate, combine, compare, truth
from .paths import ATTRIBUTES, ENUMS, PARENTS, PATHS, Getter, is_root_span

if TYPE_CHECKING:
    from lark import Lark

_ALIASES = {"instrumentation_scope": "scope"}
_LOGIC = {
    "all_of": lambda left, right: right if left is True else left,
    "any_of": lambda left, right: right if left is False else left,
    "negated": lambda value: value if value is ERROR else not value,
}


@dataclass(frozen=True)
class Condition:
    text: str
    context: str
    run: Getter = field(compare=False)
    """True, False or ERROR for each record, or for each event in the context `spanevent`."""


@cache
def _parser() -> Lark:
    from lark import Lark  # Most configs have no condition, and start sooner without it.

    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", lexer="basic")


def compile_condition(text: str, contexts: Sequence[str]) -> Condition:
    """Of several `contexts`, the first is taken in which all paths have a meaning."""
    from lark import UnexpectedInput

    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
        rest = "its end" if at_end else repr(text[error.pos_in_stream :][:30])
        raise ValueError(f"the condition cannot be read at {rest}; docs/collector.md shows the forms") from None
    named = {_prefix(path) for path in tree.find_data("path")}
    if len(contexts) == 1:
        context = contexts[0]
    elif not (context := next((each for each in contexts if named <= set(_lineage(each))), None)):
        raise ValueError(f"begin each path with one of {', '.join(contexts)}, as in {contexts[-1]}.attributes[...]")
    return Condition(text, context, _Compiler(context).boolean(tree))


def _prefix(path: Any) -> str:
    return _ALIASES.get(path.children[0], str(path.children[0]))


def _lineage(context: str) -> list[str]:
    return [context, *_lineage(PARENTS[context])] if context in PARENTS else [context]


def _literal(node: Any) -> Any:
    text = "".join(node.children)
    match node.children[-1].type:
        case "NUMBER":
            return float(text) if "." in text else int(text)
        case "BYTES":  # Only ids are written so, and their paths give hex too.
            return text[2:].lower()
        case "STRING":
            try:
                return msgspec.json.decode(text)
            except msgspec.DecodeError:
                raise ValueError(f"{text} has an unknown escape; write a backslash as \\\\") from None
    return {"true": True, "false": False, "nil": None}[text]


def _constant(value: Any) -> Getter:
    operand = Operand.constant(value)
    return lambda _: operand


def _composed(function: Callable[..., Operand], parts: Sequence[Getter]) -> Getter:
    return lambda batch: function(*(part(batch) for part in parts))


class _Compiler:
    def __init__(self, context: str) -> None:
        self._context = context

    def boolean(self, node: Any) -> Getter:
        if logic := _LOGIC.get(node.data):
            return _composed(partial(combine, logic), [self.boolean(child) for child in node.children])
        if node.data == "comparison":
            left, sign, right = node.children
            return _composed(truth, [_composed(partial(compare, str(sign)), [self.value(left), self.value(right)])])
        if node.data == "call" or (node.data == "literal" and isinstance(_literal(node), bool)):
            return _composed(truth, [self.value(node)])
        raise ValueError('a value is no condition; compare it, as in attributes["retry"] == true')

    def value(self, node: Any) -> Getter:
        match node.data:
            case "literal":
                return _constant(_literal(node))
            case "enum":
                if (name := str(node.children[0])) not in ENUMS:
                    raise ValueError(f"unknown name {name}; {suggestion(name, ENUMS)}")
                return _constant(ENUMS[name])
            case "arithmetic":
                left, sign, right = node.children
                return _composed(partial(calculate, str(sign)), [self.value(left), self.value(right)])
            case "items":
                return _composed(partial(apply, lambda *items: list(items)), [*map(self.value, node.children)])
            case "call":
                return self._call(str(node.children[0]), node.children[1:])
            case "path":
                return self._path(node)
        return self.boolean(node)

    def _call(self, name: str, arguments: list[Any]) -> Getter:
        literals = [_literal(argument) if argument.data == "literal" else None for argument in arguments]
        match name, literals:
            case "Duration", [str(text)]:
                return _constant(round(seconds(text) * 1e9))
            case "SpanID" | "TraceID", [str(digits)] if len(digits) == (16 if name == "SpanID" else 32):
                return _constant(digits)
            case "SpanID" | "TraceID", _:
                raise ValueError("SpanID takes 0x and 16 hex digits, and TraceID 32")
            case "IsRootSpan", [] if "span" in _lineage(self._context):
                return self._within("span", is_root_span)
            case "IsMatch", [_, str(pattern)]:
                checked_pattern(pattern)
            case "Duration" | "IsRootSpan" | "IsMatch", _:
                raise ValueError('the forms are Duration("1s"), IsMatch(value, "pattern") and, for spans, IsRootSpan()')
        if name not in CONVERTERS:
            raise ValueError(f"{name} is not supported; use Duration, IsRootSpan, {', '.join(CONVERTERS)}")
        try:
            inspect.signature(CONVERTERS[name]).bind(*arguments)
        except TypeError as error:
            raise ValueError(f"{name}: {error}") from None
        return _composed(partial(apply, CONVERTERS[name]), [*map(self.value, arguments)])

    def _path(self, node: Any) -> Getter:
        fields = [str(child) for child in node.children if isinstance(child, str)]
        keys = [_literal(child) for child in node.children[len(fields) :]]
        owner = _prefix(node) if _prefix(node) in _lineage(self._context) else None
        name, owner = ".".join(fields[1:] if owner else fields), owner or self._context
        if name == "attributes" and owner in ATTRIBUTES:
            if not (keys and isinstance(keys[0], str)):
                raise ValueError('name one attribute, as in attributes["key"]')
            getter = ATTRIBUTES[owner](keys.pop(0))
        elif not (getter := PATHS[owner].get(name)):
            known = [*PATHS[owner], *(["attributes"] if owner in ATTRIBUTES else [])]
            raise ValueError(f"{name!r} is not a supported path of a {owner}; {suggestion(name, known)}")
        for key in keys:
            getter = _composed(partial(apply, index), [getter, _constant(key)])
        return self._within(owner, getter)

    def _within(self, owner: str, getter: Getter) -> Getter:
        """An event has the values of its span, scope and resource."""
        if self._context == "spanevent" and owner != "spanevent":
            return lambda batch: getter(batch).take(batch.events["record"])
        return getter
