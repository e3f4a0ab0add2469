"""Values made of digits: cards, US social security numbers, Chinese mobile and resident numbers, and phones."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from stdnum import luhn
from stdnum.cn import ric
from stdnum.us import ssn

from .finding import ELLIPSIS, WORD_START, Finding, run_start, skip
from .numbering import parse
from .phones import Phones

# About seven digits or more, but no part of a hex id and no decimal places: one embedding has thousands of those.
# Nor the `2026-03-` of a timestamp, which would be most hits in JSON.
# A match runs on to the first character that is no digit or separator, so that a number is one hit and not several.
# Below, `_` stands for a digit or separator, and `~` for any other character.
_AFTER_FIRST_DIGIT = rb"_{5,}[0-9](?:[^0-9a-wyz ()/-]|-?[ ()/]_*~|--_*~|-~)|(?:_{6,}|_{3}[0-9 ()/]_)[0-9]-_*~"
GATE = rb"(?:[^0-9a-z.]|[a-z.]\.)[0-9](?:%s)" % (
    _AFTER_FIRST_DIGIT.replace(b"_", rb"[0-9 ()/-]").replace(b"~", rb"[^0-9 ()/-]")
)
GATES = (rb"\\[nrt][0-9][0-9 ()/-]{6}", rb"[0-9)]\.[0-9]{2,4}\.[0-9]{2}")
_MEASURES = rb"bytes|size|memory|count|total|tokens|duration|elapsed|time|timestamp|ts|ns|nanos?|us|usec|ms|offset|seed"
_IDS = rb"ids?|order|invoice|tracking|imei|isbn|ean|sku"

ALPHABET = b"0123456789 ()+-./"
_STRETCH = re.compile(rb"[0-9 ()+./-]*")
_START = WORD_START + rb"(?<!\d\.)(?<![0-9a-fA-F]{4}-)"
_END = rb"(?:\.0)?(?![0-9A-Za-z]|\.\d|-[0-9a-fA-F]{4})"
_CARD = re.compile(
    _START + rb"(?=(\d{12,19}|\d{4}([ .-])(?:\d{4}\2\d{4}\2\d{1,4}|\d{6}\2\d{4,5}|\d{4}\2\d{4}))" + _END + rb")"
)
_LONG_CARD = re.compile(rb"\d{4}([ -])\d{4}\1\d{4}\1\d{4}\1\d{3}" + _END)
_CUT_CARD = re.compile(_START + rb"[2-6]\d{3}([ -])\d{4}(?:\1\d{1,4}){1,2}(?=\1?" + ELLIPSIS + rb")")
_ISSUED = re.compile(rb"4\d{12}(?:\d{3})?|(?:5[0-8]|2[2-7]|35|6\d)\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:4\d|62)\d{17}")
_SSN = re.compile(_START + rb"(?<!\w-)(\d{3}([ .-]?)\d\d\2\d{4})(?!-\d)" + _END)
_RESIDENT_ID = re.compile(
    _START + rb"((?:[1-6][0-7]|71|8[1-3])\d{4}[ -]?(?:19|20)\d\d[01]\d[0-3]\d[ -]?\d{3}[\dXx])" + _END
)
_CHINESE_MOBILE = re.compile(_START + rb"(?<!\+)(?:(?:00)?86[ -]?)?(1[3-9]\d([ -]?)\d{4}\2\d{4})" + _END)
TIME = re.compile(rb"[ (-]*\d{4}-\d\d-\d\d(?: \d\d)?[ ).-]*| ?1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?")
"""A stretch that is a date or a Unix time."""


def _ending_in(words: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:" + words + rb")[\s\\\"':=#\[]*\Z")


_AFTER_MEASURE = _ending_in(_MEASURES)
_AFTER_ID = _ending_in(_IDS + rb"|" + _MEASURES)
_BEFORE_UNIT = re.compile(rb" ?(?:bytes|ns|us|ms|tokens)\b")
_SAYS_CARD = re.compile(
    rb"(?<![<d])(?<!dis)card(?!.?id)|\b(?:cc|ccn|pan|visa|amex|maestro|credit|debit)\b|" + "卡".encode(), re.IGNORECASE
)
_SAYS_SSN = re.compile(rb"(?<!<)(?<![a-z])ssn|social.?security|tax.?(?:id|payer)", re.IGNORECASE)
_SAYS_RESIDENT_ID = re.compile("身份证|证件|(?<!<)resident|id.?(?:card|number)".encode(), re.IGNORECASE)
_REACH = 48
_FIRST_TO_LAST_DIGIT = re.compile(rb"\d(?:.*\d)?")
MOST_CHECKED_BYTES = 1_000_000
"""Of one text's stretches. Telling a phone from a near miss takes a few µs a byte, and intake waits for it."""


def find_numbers(text: bytes, hits: Sequence[int], phones: Phones) -> Iterator[Finding]:
    """Looks once at each stretch of digits and separators that has a hit. Past the limit, they are masked unread."""
    end, phone_end, checked = 0, None, 0
    for hit in hits:
        if hit - 1 <= end and end:
            continue
        start = run_start(text, hit - 1, ALPHABET, end)
        end = skip(_STRETCH, text, hit - 1)
        if TIME.fullmatch(text, start, end):
            continue
        if (checked := checked + end - start) > MOST_CHECKED_BYTES:
            if digits := _FIRST_TO_LAST_DIGIT.search(text, start, end):
                yield Finding(*digits.span(), "number", action="mask")
            continue
        for found in _in_stretch(text, start, end, phones, phone_end):
            phone_end = found.end if found.type == "phone" else phone_end
            yield found


def digits_of(written: bytes) -> bytes:
    return written.translate(None, b" .-").upper()


def _in_stretch(text: bytes, start: int, end: int, phones: Phones, phone_end: int | None) -> Iterator[Finding]:
    """Checksums are surer than a phone's shape, so phones are looked for in what the others leave."""
    digits = len(text[start:end].translate(None, b" ()+-./"))
    international = text.startswith((b"+", b" +"), start) and digits <= 15
    finders = () if international else [finder for finder, fewest in _FINDERS if digits >= fewest]
    certain = sorted(found for finder in finders for found in finder(text, start, end))
    for found in [*certain, None]:
        stop = found.start if found else end
        if stop - start >= 7:
            yield from () if international else _chinese_mobiles(text, start, stop, phones)
            yield from (phone for phone in phones.find(text, start, stop, phone_end) if not found or phone.end <= stop)
        if found and found.start >= start:
            start = found.end
            yield found


def _matches(pattern: re.Pattern[bytes], text: bytes, start: int, end: int) -> list[re.Match[bytes]]:
    """Those that start in the stretch. They may look a little beyond it."""
    return [match for match in pattern.finditer(text, start, end + 8) if match.start() < end]


def _preceded(pattern: re.Pattern[bytes], text: bytes, start: int) -> bool:
    return pattern.search(text, max(start - _REACH, 0), start) is not None


def _cards(text: bytes, start: int, end: int) -> Iterator[Finding]:
    for match in _matches(_CARD, text, start, end):
        at = match.start()
        longer = _LONG_CARD.match(text, at)
        for written in (longer[0], match[1]) if longer else (match[1],):
            number = digits_of(written)
            # One in ten of all numbers passes the checksum, timestamps and ids among them.
            is_time = number.startswith(b"1") and len(number) in (13, 16, 19)
            if is_time or text[at - 1 : at] == b"+":
                continue
            could_be = _ISSUED.fullmatch(number) or _preceded(_SAYS_CARD, text, at)
            if could_be and _has_checksum(number) and (match[2] or not _preceded(_AFTER_ID, text, at)):
                yield Finding(at, at + len(written), "card", number)
                break
    for match in _matches(_CUT_CARD, text, start, end):
        yield Finding(*match.span(), "card", digits_of(match[0]))


@lru_cache(256)
def _has_checksum(number: bytes) -> bool:
    return luhn.is_valid(number.decode())


def _ssns(text: bytes, start: int, end: int) -> Iterator[Finding]:
    for match in _matches(_SSN, text, start, end):
        if (match[2] == b"-" and ssn.is_valid(match[1].decode())) or _preceded(_SAYS_SSN, text, match.start()):
            yield Finding(*match.span(1), "ssn", digits_of(match[1]))


def _resident_ids(text: bytes, start: int, end: int) -> Iterator[Finding]:
    for match in _matches(_RESIDENT_ID, text, start, end):
        number = digits_of(match[1])
        if ric.calc_check_digit(number.decode()) == chr(number[-1]) or _preceded(
            _SAYS_RESIDENT_ID, text, match.start()
        ):
            yield Finding(*match.span(1), "resident_id", number)


def _chinese_mobiles(text: bytes, start: int, end: int, phones: Phones) -> Iterator[Finding]:
    for match in _matches(_CHINESE_MOBILE, text, start, end):
        is_measure = _preceded(_AFTER_MEASURE, text, match.start()) or _BEFORE_UNIT.match(text, match.end())
        if not is_measure and (number := parse(digits_of(match[1]), "CN")) and number.is_valid:
            yield Finding(match.start(), match.end(1), "phone", phones.spelling(text[match.start() : match.end(1)]))


_FINDERS = ((_resident_ids, 17), (_cards, 9), (_ssns, 9))
"""Each with the fewest digits that it needs."""
