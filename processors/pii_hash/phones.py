"""Phone numbers. Nearly any seven digits could be one, so most need a `+`, a region or a word that says so."""

import re
from collections.abc import Iterator

from .finding import ELLIPSIS, WORD_START, Finding
from .numbering import Number, parse

_PHONE = re.compile(
    WORD_START + rb"(?<!\d[.:/-])(?<!\+)(\(?\+ ?\d{1,15}+\)?|\(\d[\d -]{0,6}\)|\d{1,15}+)"
    rb"((?:[ .-]?\(\d{1,5}\)|(?:[ ./-]|(?<=\))| - )\d{1,12}+(?![:%]\d)){0,7})"
    rb"(?: ?(?:x|ext\.? ?)\d{1,6}+)?(?![0-9A-Za-z]|[-,]\d+[A-Za-z])"
)
_GROUP = re.compile(rb"\d+\)?")
_OTHER_NUMBER = re.compile(
    rb"(?:19|20)\d\d([-./])[01]?\d\1[0-3]?\d\b|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d\b"  # dates
    rb"|20\d\d[01]\d[0-3]\d(?:-\d{6})?\Z|(?:19|20)\d\d ?- ?(?:19|20)\d\d\Z"
    rb"|\+?\d+\.\d+(?: |\Z)|\d{1,3}(?:\.\d{1,3}){3}\Z|1[5-9]\d{8}(?:\d{3})?\Z"  # decimals, IP addresses, Unix times
)
_NORTH_AMERICAN = re.compile(rb"(?:(?:00)?1[ .-]?)?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.)\d{4}")
_CHINESE_MOBILE = re.compile(rb"(?:86)?1[3-9]\d{9}")
_CUT = re.compile(ELLIPSIS)

_NOUNS = (
    r"(?:tele|cell|smart)?phones?|tel|mobile|mob|cell|fax|landline|hotline|helpline|msisdn|whatsapp|sms|voicemail"
    r"|telefon[eo]?|telefonnummer|tél|téléphone|teléfono|móvil|celular|handy|телефон"
)
_VERBS = (
    r"(?<!tool.)(?<!function.)(?<![_.])(?:call(?:s|ed|ing|back)?|dial(?:l?ed|l?ing)?|ring|text(?:ed|ing)?"
    r"|reach(?:ed|able)?|contact(?:ed)?|answer(?:s|ed|ing)?|messages?)(?=[ :])"
)
_CJK = "电话|手机|座机|传真|致电|拨打|联系|号码|電話|手機|携帯|전화"
_LABELS = r"(?:desk|office|home|work|direct|ph)\\*[\"']?:|(?:my|his|her|their|your|our|contact)(?: new)? number"
_ANNOUNCED = re.compile(
    (rf"(?:(?<![a-z])|(?<=\\[nrt]))(?:(?:{_NOUNS}|{_LABELS})(?![a-z])|{_VERBS}(?P<verb>))|{_CJK}|phone_?n").encode()
)
_FOLLOWED = re.compile(rb"[ -]{1,3}\(?(?:office|fax|mobile|cell|home|work|phone|tel)\b(?! ?[a-z:])", re.IGNORECASE)
# Between the word and the number: the end of a sentence or of a JSON value, or a word for some other number.
_DISTRACTION = re.compile(
    rb"[a-z]{4}[.!?] [a-z]|[\"'] ?,|[;{}$#]"
    rb"|(?<![a-z])(?:ids?|order|invoice|ticket|account|ref|reference|case|code|serial"
    rb"|tracking|licen[sc]e|version|imei|took|returned|costs?|price|total|count|size|offset)(?![a-z])|"
    + "订单|单号|编号|。".encode()
)
_LEADS_TO_NUMBER = re.compile(rb"(?:\A|\b(?:at|on|to|via|from|is|or|me|us|him|her|them|back|my \w+|number))[ :]*\Z")
_LIST_GAP = re.compile(rb"[\s,;/\\\"']*(?:or|and)?\s*")
_UNIT = re.compile(
    rb" ?(?:%|(?:bytes|[kmg]i?b|[mnu]?s|tokens|times|items|rows|users|seconds|usd|eur)\b)", re.IGNORECASE
)
_REACH = 64


class Phones:
    def __init__(self, regions: tuple[str, ...]) -> None:
        self.regions = regions

    def find(self, text: bytes, start: int, end: int, previous_end: int | None) -> Iterator[Finding]:
        """The phones that start between `start` and `end`. One that follows another in a list needs no other sign."""
        first = start
        while (match := _PHONE.search(text, start, end + 24)) and match.start() < end:
            start = match.end(1)
            written = match[1] + match[2]
            if len(written) < 7:
                continue
            length, number = _recognise(written, self.regions)
            if not length and 7 <= len(_digits(written)) <= 15 and not _OTHER_NUMBER.match(written):
                listed = previous_end is not None and _LIST_GAP.fullmatch(text, previous_end, match.start())
                at_edge = match.start() - first < 24 or end - match.end() < 4
                if (
                    listed
                    or (at_edge and _has_context(text, *match.span()))
                    or (b"+" in written and _CUT.match(text, match.end()))
                ):
                    length, number = len(written), self.spelling(written)
            if length:
                start = previous_end = match.end() if length == len(written) else match.start() + length
                yield Finding(match.start(), start, "phone", number)

    def spelling(self, written: bytes) -> bytes:
        """E.164 where the country is known or can be told, or else the digits."""
        return _spelling(written, self.regions)


def _has_context(text: bytes, start: int, end: int) -> bool:
    if _UNIT.match(text, end):
        return False
    if _FOLLOWED.match(text, end):
        return True
    before = text[max(start - _REACH, 0) : start].lower()
    for word in _ANNOUNCED.finditer(before):
        gap = before[word.end() :]
        is_token = before[word.start() - 1 : word.start()] == b"<"
        if not is_token and not _DISTRACTION.search(gap) and (word["verb"] is None or _LEADS_TO_NUMBER.search(gap)):
            return True
    return False


def _recognise(written: bytes, regions: tuple[str, ...]) -> tuple[int, bytes]:
    """The length and E.164 form of the number that `written` starts with, if it needs no context; or else 0."""
    international = b"+" in written
    if not international and (american := _NORTH_AMERICAN.match(written)):
        written, regions = american[0], (*regions, "US")
    possible = 0, b""
    if not (international or regions) or _OTHER_NUMBER.match(written):
        return possible
    # What follows a number may be digits too, as in "+1 415 555 0132 24 hours a day".
    for group in reversed(list(_GROUP.finditer(written))):
        head = written[: group.end()]
        if not 7 <= len(digits := _digits(head)) <= 16:
            continue
        for region in (None,) if international else regions:
            if number := parse(digits, region):
                if number.is_valid and (international or _is_as_dialled(head, number)):
                    return len(head), number.e164
                if international and not possible[0] and number.is_possible:
                    possible = len(head), number.e164
    return possible


def _spelling(written: bytes, regions: tuple[str, ...]) -> bytes:
    digits = _digits(written)
    if b"+" in written or digits.startswith(b"00"):
        number = parse(digits.removeprefix(b"00"), None)
        return number.e164 if number else digits
    guesses = ("CN", "US") if _CHINESE_MOBILE.fullmatch(digits) and written[1:2].isdigit() else ("US",)
    places = (*regions, *guesses, None) if len(digits) > 10 else (*regions, *guesses)
    numbers = (parse(digits, place) for place in places)
    return next((number.e164 for number in numbers if number and number.is_valid), digits)


def _is_as_dialled(written: bytes, number: Number) -> bool:
    """With the leading 0, where there is one. Without it, most ids and timestamps are valid German numbers."""
    digits = _digits(written)
    return (digits.endswith(number.as_written_at_home) or digits.startswith(b"00")) and not _OTHER_NUMBER.match(written)


def _digits(written: bytes) -> bytes:
    return written.translate(None, b" ()+-./")
