"""Reads digits as a phone number, by the numbering plans of `phonenumbers`.

The library's own parser takes tens of µs a number, mostly on spellings that never get here, and a text can hold a
candidate every ten bytes. So each country's plan is compiled once into a few patterns. A test holds the two equal.
"""

import re
from functools import cache
from typing import Any, NamedTuple

from phonenumbers import COUNTRY_CODE_TO_REGION_CODE, PhoneMetadata

_COMMON_KINDS = ("fixed_line", "mobile", "toll_free", "premium_rate", "shared_cost", "voip")
_KINDS = (*_COMMON_KINDS, "personal_number", "pager", "uan", "voicemail")
_CODES = {b"%d" % code for code in COUNTRY_CODE_TO_REGION_CODE}
_NEVER = "(?!)"


class Number(NamedTuple):
    country_code: bytes
    national: bytes

    @property
    def e164(self) -> bytes:
        return b"+" + self.country_code + self.national

    @property
    def is_possible(self) -> bool:
        return len(self.national) in _plan(self.country_code).lengths

    @property
    def is_valid(self) -> bool:
        return _valid_numbers(self.country_code).fullmatch(self.national) is not None

    @property
    def as_written_at_home(self) -> bytes:
        """With the trunk prefix, where it is usual to write one."""
        for layout, parts in _layouts(self.country_code):
            if groups := layout.fullmatch(self.national):
                return b"".join([groups[part] if isinstance(part, int) else part for part in parts])
        return self.national


def parse(digits: bytes, region: str | None) -> Number | None:
    """As dialled in a region, or else as they follow a `+`."""
    if region:
        plan = _plan_at_home(region)
        if not (exit_code := plan.exit_code.match(digits)) or digits.startswith(b"0", exit_code.end()):
            return plan.at_home(digits)
        digits = digits[exit_code.end() :]
    for size in (1, 2, 3):
        if digits[:size] in _CODES:
            return _plan(digits[:size]).number(digits[size:])
    return None


class _Plan:
    """How one region's numbers are dialled."""

    def __init__(self, metadata: Any) -> None:
        general = metadata.general_desc
        self.code = b"%d" % metadata.country_code
        self.lengths = set(general.possible_length) - set(general.possible_length_local_only)
        self.exit_code = _compile(metadata.international_prefix)
        self._longest = max(general.possible_length)
        self._fits = _compile(general.national_number_pattern).fullmatch
        self._trunk_prefix = _compile(metadata.national_prefix_for_parsing)
        self._rewrite_rule = (metadata.national_prefix_transform_rule or "").encode()

    def at_home(self, digits: bytes) -> Number | None:
        """The country's own code may lead, without a `+`."""
        if digits.startswith(self.code):
            rest = self._without_trunk_prefix(digits[len(self.code) :])
            if len(digits) > self._longest or (self._fits(rest) and not self._fits(digits)):
                return _plan(self.code).number(rest)
        return self.number(digits)

    def number(self, digits: bytes) -> Number | None:
        rest = self._without_trunk_prefix(digits)
        national = rest if len(rest) in self.lengths or len(rest) > self._longest else digits
        return Number(self.code, national) if 2 <= len(national) <= 17 else None

    def _without_trunk_prefix(self, digits: bytes) -> bytes:
        if not (prefix := self._trunk_prefix.match(digits)):
            return digits
        rest = digits[prefix.end() :]
        if self._rewrite_rule and prefix.groups()[-1] is not None:
            rest = self._trunk_prefix.sub(self._rewrite_rule, digits, 1)
        return digits if self._fits(digits) and not self._fits(rest) else rest


@cache
def _plan(code: bytes) -> _Plan:
    return _Plan(_metadata(code))


@cache
def _plan_at_home(region: str) -> _Plan:
    return _Plan(PhoneMetadata.metadata_for_region(region))


@cache
def _valid_numbers(code: bytes) -> re.Pattern[bytes]:
    """Of the regions that share a code, the first whose leading digits match has the last word."""
    regions, pattern = COUNTRY_CODE_TO_REGION_CODE[int(code)], _NEVER
    for region in reversed(regions):
        metadata = _metadata(code, region)
        kinds = "|".join(dict.fromkeys(_described(getattr(metadata, name)) for name in _KINDS))
        own = f"(?={_described(metadata.general_desc)})(?:{kinds})"
        lead = metadata.leading_digits if len(regions) > 1 else None
        pattern = f"(?={lead}){own}|(?!{lead})(?:{pattern})" if lead else f"{own}|{pattern}"
    return _compile(pattern)


@cache
def _layouts(code: bytes) -> list[tuple[re.Pattern[bytes], list[int | bytes]]]:
    """The national formats, each as a pattern and what to write: the numbers of its groups, and fixed digits."""
    layouts = []
    for layout in _metadata(code).number_format:
        lead = layout.leading_digits_pattern[-1] if layout.leading_digits_pattern else ""
        template = re.sub(r"(\\\d)", layout.national_prefix_formatting_rule or r"\1", layout.format, count=1)
        parts = [int(group) if group else digit.encode() for group, digit in re.findall(r"\\(\d)|(\d)", template)]
        layouts.append((_compile(f"(?={lead}){layout.pattern}"), parts))
    return layouts


def _described(description: Any) -> str:
    if not description or not description.national_number_pattern:
        return _NEVER
    lengths = "|".join(f".{{{length}}}" for length in description.possible_length) or ".*"
    return rf"(?=(?:{lengths})\Z)(?:{description.national_number_pattern})\Z"


def _metadata(code: bytes, region: str | None = None) -> Any:
    """Of a region, or else of the main one with this code."""
    region = region or COUNTRY_CODE_TO_REGION_CODE[int(code)][0]
    return PhoneMetadata.metadata_for_region_or_calling_code(int(code), region)


def _compile(pattern: str | None) -> re.Pattern[bytes]:
    return re.compile((pattern or _NEVER).encode())
