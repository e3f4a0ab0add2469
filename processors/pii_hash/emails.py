"""Email addresses, whole or cut short."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_letters, digits

from .finding import ELLIPSIS, Finding, run_start

GATES = (rb"[0-9a-z_\x80-\xbf-]@",)

ASCII_LOCAL = (ascii_letters + digits + "._+-").encode()
_LETTER = rb"(?:[A-Za-z]|[\xc3-\xd5][\x80-\xbf])"  # Latin, Greek and Cyrillic: scripts that put spaces between words
_LOCAL = re.compile(rb"(?:[0-9._+-]|" + _LETTER + rb"|(?<=\b[OoDd])')*+\Z")
_LABEL = rb"(?:[0-9-]|" + _LETTER + rb"){1,63}+"
_DOMAIN = re.compile(rb"(?:[A-Za-z0-9-]{1,63}+\.|" + _LABEL + rb"\.){1,8}(xn--[a-z0-9-]+|" + _LETTER + rb"{2,24})")
_CUT_DOMAIN = re.compile(
    rb"(?:[A-Za-z][A-Za-z0-9.-]{0,63}?)??(?=" + ELLIPSIS + rb"|\Z)|[a-z][a-z0-9-]{1,63}\.[a-z](?![\w(])"
)
_ENDS_STRING = re.compile(rb'[a-z][a-z0-9.-]{0,63}+(?=\\*+")')
_VERSION = re.compile(
    rb"v?\d+\.[\dx]+[.-]|(?:latest|next|beta|canary|stable|main|master|HEAD|localhost|v\d+)(?![.\w-])"
)
_FILE_TYPES = frozenset(b"png jpg jpeg gif svg webp avif js mjs ts css json yaml yml txt html service".split())
_CREDENTIALS = re.compile(rb"://[^\s/:?<\"\\\0]*:(?![$<{*])[^\s/\"\\\0]*\Z")
_LONGEST_LOCAL = 128


def find_emails(text: bytes, hits: Sequence[int]) -> Iterator[Finding]:
    floor = 0
    for after in hits:
        start = _local_start(text, after - 1, max(floor, after - _LONGEST_LOCAL))
        floor = after
        if start == after - 1 or _VERSION.match(text, after):
            continue
        end = _domain_end(text, start, after)
        if end and not _CREDENTIALS.search(text, max(start - _LONGEST_LOCAL, 0), start):
            floor = end
            yield Finding(start, end, "email", text[start:end].decode(errors="replace").lower().encode())


def _local_start(text: bytes, at: int, floor: int) -> int:
    start = run_start(text, at, ASCII_LOCAL, floor)
    if start > floor and (text[start - 1] > 127 or text[start - 1] == ord("'")):
        local = _LOCAL.search(text, floor, at)
        start = run_start(text, at, text[local.start() : at], local.start()) if local else start
    return at - len(text[start:at].rpartition(b"..")[2].lstrip(b".+-'"))


def _domain_end(text: bytes, start: int, after: int) -> int | None:
    if domain := _DOMAIN.match(text, after):
        top, following = domain[1].lower(), text[domain.end() : domain.end() + 1]
        is_call = following == b"(" and len(top) > 3  # weights@inputs.transpose()
        is_remote = text[start:after] == b"git@"
        return None if top in _FILE_TYPES or is_call or is_remote else domain.end()
    # At the end of a JSON string, `root@host` is likelier than a cut, unless the name is like `ana.lima`.
    cut = _CUT_DOMAIN.match(text, after) or (b"." in text[start:after] and _ENDS_STRING.match(text, after))
    is_package = text[start - 1 : start] == b"/"  # owner/action@branch
    return cut.end() if cut and after - start > 2 and not is_package else None
