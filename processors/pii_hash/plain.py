"""A shortcut for values that stand clear of their neighbours, and so are redacted the same way in any text.

One customer's email, phone and id recur in dozens of texts of a trace, each time in another wrapper. Each such value
is redacted once, as a text of its own, and spliced into the texts that hold it. The patterns here decide no result:
where the surroundings could matter, the shortcut gives up and the finders read the whole text.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from ..memo import remembering
from . import emails, numbers
from .detector import EMAIL, IBAN, IP, KEYED, NUMBER, Detector
from .finding import run_start
from .key_rules import AMBIGUOUS
from .quoting import Quoting

# In each pattern the first group is the value. A match without one is of something that is never sensitive.
_CLEAR_BEFORE = rb"(?<![^\s\"\0])|(?<=\\[nrt])"
_ADDRESS = re.compile(
    rb"(?:%s|(?<= ['(<]))(\w[\w.+-]{0,63}+@(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+)(?=\.?(?:[\s\"'\\\0,;)>]|\Z))"
    % _CLEAR_BEFORE
)
_GROUPED = rb"\+\d(?:[ -]?\d){6,14}|(?:\(\d{3}\) |\d{3}-)\d{3}-\d{4}|[2-6]\d{3}(?:[ -]\d{4}){3}"
_CLEAR_AFTER_NUMBER = rb"(?:,(?!\d)|\.?(?:[\"'\\\n\0]|\Z| (?!x|ext)[A-Za-z]))"
_NUMBER = re.compile(
    rb"(?<![0-9 ()+./-])(?:(?:%s)(?![0-9 ()+./-])|(?: |%s)(%s)%s)"
    % (numbers.TIME.pattern, _CLEAR_BEFORE, _GROUPED, _CLEAR_AFTER_NUMBER)
)
_STRING = rb'\2[^"\\\0]{0,200}+\2'
_FLAT_OBJECT = rb"\{(?:\2[\w.-]++\2: ?(?:%s|[\w.-]++)(?:, ?|(?=\}))){0,16}+\}" % _STRING
_MEMBER = re.compile(rb'("[\w.-]{1,100}+(\\*+"): ?(?:%s|null|%s))(?=[,}])' % (_STRING, _FLAT_OBJECT))
_MEMBER_NAME = re.compile(rb'"([\w.-]++)\\*+":')
_BARE_NUMBER = re.compile(rb'": ?-?\d')
_TAG = re.compile(rb"<[\w.]++:")
_IN_A_LIST = numbers.ALPHABET + b"\t\r\n\v\f,;\\\"'orand"
_REACH = 128
"""More than the finders of numbers look before and after one."""
_MOST_HITS, _MOST_OTHERS = 200, 6
"""A text with more is cheaper to read whole, and to remember."""


class PlainValues:
    def __init__(self, detector: Detector, read: Callable[[bytes], bytes], token: re.Pattern[bytes]) -> None:
        """`read` redacts a text without the shortcut."""
        self._detector, self._read, self._token = detector, read, token
        self._redacted = remembering(self._alone, kilobytes=1200)

    def redact(self, text: bytes, hits: Sequence[tuple[int, int]], offset: int) -> bytes | None:
        """None unless each hit is at a plain value or at a harmless number. The hits' places start at `offset`."""
        if len(hits) > _MOST_HITS or self._detector.may_have_escapes(text):
            return None
        parts, done = [], 0
        others, others_left, clear_from = defaultdict(list), _MOST_OTHERS, 0
        for place, finder in hits:
            place -= offset
            if finder in _AT_HIT and (match := _AT_HIT[finder](text, place)):
                if not match.lastindex or (redacted := self._redacted(match[1])) == b"":
                    continue
                start, end = match.span(1)
                if redacted is None or start < clear_from or start < done < end:
                    return None
                if start >= done:
                    parts += (text[done:start], redacted)
                    done = end
            elif finder in (NUMBER, IBAN, IP) and others_left and _is_short_and_apart(text, done, place):
                others[finder].append(place)
                others_left, clear_from = others_left - 1, place + _REACH
            else:
                return None
        # Most other numbers are ids or sizes, in which the finders see nothing.
        if others and self._detector.find(Quoting(text), others):
            return None
        parts.append(text[done:])
        return b"".join(parts)

    def _alone(self, value: bytes) -> bytes | None:
        """The redacted value. Empty if its key has no say, and None if the text around it has."""
        if not value.startswith(b'"'):
            redacted = self._read(value)
            return redacted if self._token.fullmatch(redacted) else None
        key, *members = map(bytes.decode, _MEMBER_NAME.findall(value))
        rule_for = self._detector.rules.for_key
        if members and rule_for(key) in AMBIGUOUS and not any(rule_for(f"{key}.{member}") for member in members):
            return b""
        # The quotes that a bare number gets depend on the strings that it is in.
        return None if _BARE_NUMBER.search(value) else self._read(value)


def _is_short_and_apart(text: bytes, replaced_end: int, hit: int) -> bool:
    """Whether a number is quick to check, and too far from the last replacement for that to change how it reads."""
    gap = len(text[replaced_end : hit - 1].rstrip(_IN_A_LIST))
    return hit - gap - replaced_end < _REACH and (gap > _REACH or not replaced_end)


def _address(text: bytes, hit: int) -> re.Match[bytes] | None:
    return _ADDRESS.match(text, run_start(text, hit - 1, emails.ASCII_LOCAL, hit - 66))


def _number(text: bytes, hit: int) -> re.Match[bytes] | None:
    """Or the address that it is a part of."""
    start = run_start(text, hit - 1, numbers.ALPHABET, hit - _REACH)
    if number := _NUMBER.match(text, start):
        return number
    at = text.find(b"@", hit - 1, hit + 64)
    address = _address(text, at + 1) if at > 0 else None
    return address if address and address.start() <= start else None


def _member(text: bytes, hit: int) -> re.Match[bytes] | None:
    """Of a JSON object. The name in a tag or token, as in `<Role.USER: 1>`, is no key."""
    floor = max(hit - _REACH, 0)
    if (quote := text.rfind(b'"', floor, hit - 2)) >= 0 and (member := _MEMBER.match(text, quote)):
        return member
    return _TAG.fullmatch(text, max(text.rfind(b"<", floor, hit), floor), hit)


_AT_HIT = {EMAIL: _address, NUMBER: _number, KEYED: _member}
