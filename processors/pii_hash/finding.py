"""What every finder returns, and the pieces that their patterns share.

Finders work on UTF-8 bytes. Chinese characters are therefore not letters, and end a word or number
as a space does. So does the `\\n` of a JSON string, although it ends in a letter.
"""

import re
from typing import NamedTuple

WORD_START = rb"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))"
BACKSLASH = ord("\\")
ELLIPSIS = rb"(?:\.\.\.|\xe2\x80\xa6)"


class Finding(NamedTuple):
    start: int
    end: int
    type: str
    value: bytes = b""
    """What is hashed: the same for every spelling."""
    action: str = ""
    """Set when a key decides, and not the type."""
    unquoted: bool = False
    """Whether it follows a key without quotes, so that the next word would take its place if it were dropped."""


def run_start(text: bytes, end: int, alphabet: bytes, floor: int) -> int:
    """Where the run of `alphabet` that reaches `end` starts, looking back no further than `floor`."""
    start = floor if floor > 0 else 0
    start += len(text[start:end].rstrip(alphabet))
    escaped = 0 < start < end and text[start - 1] == BACKSLASH and text[start] in b"nrtbf"
    return start + 1 if escaped else start


def skip(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    """The end of what `pattern` matches at `start`, or `start`."""
    match = pattern.match(text, start)
    return match.end() if match else start
