"""Reads through the spellings that hide a value: `\\u0040`, `%40`, `&#64;`, `＠` and their like."""

import re
from bisect import bisect_right
from functools import lru_cache

from .finding import BACKSLASH
from .gate import Probe

_DASH_OR_SPACE = rb"\xc2\xa0|\xe2\x80[\x82-\x8b\x90-\x93\xaf]|\xe2\x88\x92|\xe3\x80\x80"
_HEX = rb"[0-9a-fA-F]"
_ESCAPE = re.compile(
    rb"\\(?<!\\\\)\\*+(?:u[dD][89abAB]HEX{2}\\{1,16}u[dD]HEX{3}|uHEX{4}|xHEX{2}|/)"
    # A lone %41 is no letter: it is where `LIKE '%4111…'` starts.
    rb"|%(?:25){0,2}(?:2HEX|[37][a-fA-F]|5[b-fB-F]|0[9aAdD]|40(?!\d{11})|HEX{2}(?=%HEX{2})|(?<=%..%)HEX{2})"
    rb"|&#(?:\d{2,3}|xHEX{2});|\+(?<=\d\+)(?=\d)|\xef\xbc[\x81-\xbf]|\xef\xbd[\x80-\x9e]|".replace(b"HEX", _HEX)
    + _DASH_OR_SPACE
)
_ANY_ESCAPE = rb"\\[ux/]|%[0-9a-f]{2}|&#|[0-9]\+[0-9]|\xef[\xbc\xbd]|" + _DASH_OR_SPACE
"""A text without a match of this has nothing to decode."""
_PERCENT = ord("%")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_SPACES = dict.fromkeys([0xA0, *range(0x2002, 0x200C), 0x202F, 0x3000], " ")
_PLAIN = _FULL_WIDTH | _SPACES | dict.fromkeys(map(ord, "‐‑‒–−"), "-")
# Decoding must not add a quote, backslash or hole, which would change the structure that the finders see.
_STAND_INS = bytes.maketrans(b'"\\\0', b"'/ ")
_SHORT_ESCAPE = re.compile(rb"\\+([nrt\"']?)")
_SHORT_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b'"': b"'", b"'": b"'", b"": b"/"}

GATES = (
    rb"\\u00[2-7]|\\x[2-7][0-9a-f]|\\uff[1-5][0-9]|%[2-7][0-9a-f]|%0[9ad]|%[89ab][0-9a-f][0-9]|&#[0-9x]",
    rb"\xef\xbc[\x90-\x99\xa0]|:\\+/\\+/",
    rb"\\u[0-9a-f]{4}(?:[0-9][0-9 -][0-9 -]|[a-z]{2}[0-9]{2})",
    rb"[0-9)](?:" + _DASH_OR_SPACE + rb")[0-9(]|[0-9]\+[0-9]{2,4}\+[0-9]",
)
"""Spellings that may hide a value from the other gates."""


class Decoded:
    """A text with its escapes resolved, and the way back to the places in the original.

    `\\n` and `\\"` stay. Most JSON has them, so the finders read them as they stand.
    """

    def __init__(self, original: bytes) -> None:
        self._ends, self._original_ends = [0], [0]
        parts = []
        for escape in _ESCAPE.finditer(original):
            body = escape[0].lstrip(b"\\")
            # An escape has 1, 2, 4… backslashes, by its depth. Any more stand for backslashes before it.
            backslashes = len(escape[0]) - len(body)
            before = original[self._original_ends[-1] : escape.start() + (backslashes & (backslashes - 1))]
            character = _character(body)
            parts += (before, character)
            self._ends.append(self._ends[-1] + len(before) + len(character))
            self._original_ends.append(escape.end())
        self.text = b"".join(parts) + original[self._original_ends[-1] :]

    def original_place(self, place: int) -> int:
        escape = bisect_right(self._ends, place) - 1
        return self._original_ends[escape] + place - self._ends[escape]


class CommonEscapes:
    """The kinds that are too common to be gates. They are decoded in texts that have other hits."""

    def __init__(self) -> None:
        self._of_json, self._of_any_kind = Probe(rb"\\[u/]"), Probe(_ANY_ESCAPE)

    def may_be_in(self, text: bytes) -> bool:
        if text.isascii() and _PERCENT not in text:
            return BACKSLASH in text and self._of_json(text)
        return self._of_any_kind(text)


def unescaped(value: bytes) -> bytes:
    """A decoded value as it is at any depth of JSON."""
    return _SHORT_ESCAPE.sub(lambda escape: _SHORT_ESCAPES[escape[1]], value).replace(b'"', b"'")


@lru_cache(3072)
def _character(body: bytes) -> bytes:
    match body[:1]:
        case b"%" | b"x":
            return bytes([int(body[-2:], 16)]).translate(_STAND_INS)
        case b"u":
            character = bytes.fromhex(body.translate(None, b"\\u").decode()).decode("utf-16-be", "replace")
        case b"&":
            character = chr(int(body[3:-1], 16) if b"x" in body else int(body[2:-1]))
        case b"+":
            character = " "
        case _:
            character = body.decode()
    return character.translate(_PLAIN).encode().translate(_STAND_INS)
