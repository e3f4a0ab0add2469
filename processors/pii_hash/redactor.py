"""Redacts texts: the same way for the pipeline as for a command that must match what the pipeline stored."""

import hmac
import re
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from ..memo import Memo
from .config import PiiConfig
from .detector import ESCAPE, Detector, Hits
from .escapes import Decoded
from .finding import BACKSLASH, WORD_START, Finding
from .gate import SEPARATOR
from .key import load_key
from .key_rules import Rule
from .plain import PlainValues
from .quoting import Quoting

_MOST_PASSES = 8
NUMBER = re.compile(rb"[\d.]+")
"""A value of this kind may be cleared by its key."""


class Redactor:
    """Not for two threads at once."""

    def __init__(self, config: PiiConfig, key: bytes) -> None:
        self._detector = Detector(config)
        self.rules = self._detector.rules
        self._mac = hmac.new(key, digestmod="sha256")
        self._actions = config.types
        self._allowed = {name for name, action in config.types.items() if action == "allow"}
        self._token = re.compile(rf"<(?:{'|'.join(config.type_names)}|value|content)(?::[0-9a-f]{{16}})?>".encode())
        self._has_own_types = bool(config.patterns or config.words)
        self._texts = Memo(self._read, lambda text, redacted: len(text) + len(redacted), kilobytes=2600)
        self._plain = PlainValues(self._detector, self._read, self._token)
        self._under = Memo(self._redact_under, lambda pair, redacted: sum(map(len, (*pair, redacted))), kilobytes=1700)
        self._replacements = Memo(self._replacement, lambda found, token: len(found[1]) + 150, kilobytes=300)

    @classmethod
    def open(cls, config: PiiConfig, data_dir: Path) -> Self:
        """With the key that the pipeline uses. Raises `UserError` if that is missing or has changed."""
        return cls(config, load_key(data_dir, config.key))

    def redact(self, text: str) -> str:
        return self._redact(text.encode(errors="replace")).decode()

    def user_token(self, user_id: str) -> str:
        """What the `user_id` column holds for this plain id. A token stays as it is."""
        return self.redact_under("user_id", user_id.encode(errors="replace")).decode()

    def value_tokens(self, value: str) -> list[str]:
        """The tokens that may stand for a plain value: several, unless it shows its type as an email does."""
        plain = value.strip().encode(errors="replace")
        keys = ("user_id", "phone", "card_number", "ssn", "full_name", "street", "password")
        redacted = [self._redact(plain)]
        if not self._token.fullmatch(redacted[0]):
            redacted = [*(self.redact_under(key, plain) for key in keys), self.token("value", plain)]
        tokens = (token.decode() for token in redacted if self._token.fullmatch(token) and b":" in token)
        return list(dict.fromkeys(tokens))

    def token(self, kind: str, value: bytes) -> bytes:
        mac = self._mac.copy()
        mac.update(b"%s\0%s" % (kind.encode(), value))
        return f"<{kind}:{mac.hexdigest()[:16]}>".encode()

    def changes(self, joined: bytes | memoryview, separators: Sequence[int]) -> dict[int, bytes]:
        """The texts that change, by number, of those that lie between the `separators` of `joined`."""
        changes = {}
        hits, first = self._detector.scan(joined), 0
        while first < len(hits):
            number = bisect_left(separators, hits[first][0] - 1) - 1
            start, end = separators[number] + 1, separators[number + 1]
            last = bisect_left(hits, (end + 2,), first)
            text = bytes(joined[start:end])
            redacted = None if self._has_own_types else self._plain.redact(text, hits[first:last], start)
            if (redacted := redacted or self._texts[text]) != text:
                changes[number] = redacted
            first = last
        return changes

    def redact_under(self, key: str, value: bytes) -> bytes:
        """The value of an attribute, or a piece of it, in the light of its key."""
        return self._under[key, value]

    def redact_user_in(self, text: bytes, user_id: bytes) -> bytes:
        """With each mention of this id replaced as it is under its key."""
        places = [
            place.span() for place in re.finditer(rb"%s%s(?![0-9A-Za-z])" % (WORD_START, re.escape(user_id)), text)
        ]
        rule = self.rules.for_key("user_id") or Rule("user")
        named = self._detector.find_under("user_id", rule, Quoting(user_id), is_json=False)
        findings = [Finding(*place, *found[2:]) for found in named for place in places]
        return self._replace(text, Quoting(text), findings, None)

    def _read(self, text: bytes) -> bytes:
        """A replacement can uncover a value that touched the replaced one, so this goes on until nothing changes.

        That is also what lets redacted data pass through a second sidecar as it is.
        """
        for _ in range(_MOST_PASSES):
            hits = None if self._token.fullmatch(text) else self._detector.hits_in(text)
            if not hits or (rewritten := self._rewrite(text, hits)) == text:
                break
            text = rewritten
        return text

    def _redact_under(self, pair: tuple[str, bytes]) -> bytes:
        key, value = pair
        rule = self.rules.for_key(key)
        if rule and rule.action == "allow":
            return value
        if rule:
            decoded = Decoded(value)
            quoting = Quoting(decoded.text)
            findings = self._detector.find_under(key, rule, quoting, is_json=_is_json(value))
            value = self._replace(value, quoting, findings, decoded)
        elif NUMBER.fullmatch(value):
            # The key may say that this is a version, a size or an order's id.
            labelled = b"%s=\n%s" % (key.encode(), value)
            if self._read(labelled) == labelled:
                return value
        return self._read(value)

    def _redact(self, text: bytes) -> bytes:
        return self.changes(SEPARATOR + text + SEPARATOR, (0, len(text) + 1)).get(0, text)

    def _rewrite(self, text: bytes, hits: Hits) -> bytes:
        decoded = Decoded(text) if ESCAPE in hits or self._detector.may_have_escapes(text) else None
        if decoded and decoded.text != text:
            hits = self._detector.hits_in(decoded.text)
        quoting = Quoting(decoded.text if decoded else text)
        findings = self._detector.find(quoting, hits)
        return self._replace(text, quoting, findings, decoded) if findings else text

    def _replace(self, original: bytes, quoting: Quoting, findings: list[Finding], decoded: Decoded | None) -> bytes:
        parts, done = [], 0
        for found in self._settle(quoting.text, findings):
            if found.action == "allow":
                continue
            start, end, quote = quoting.bare_number(found.start, found.end) or (found.start, found.end, b"")
            # The letter of an escape, such as the n of a line break, belongs to the JSON and not to the value.
            if start and quoting.text[start - 1] == BACKSLASH and quoting.text[start] in b"nrtbf":
                start += 1
            if decoded:
                start, end = decoded.original_place(start), decoded.original_place(end)
            if start >= done:
                parts += (original[done:start], quote, self._replacements[found[2:]], quote)
                done = end
        parts.append(original[done:])
        return b"".join(parts)

    def _settle(self, text: bytes, findings: list[Finding]) -> list[Finding]:
        """In order and apart. Of overlapping findings the first stands, and grows to cover the others."""
        if self._allowed:
            findings = [found for found in findings if found.action or found.type not in self._allowed]
        if b"<" in text:
            findings = [Finding(*token.span(), "", action="allow") for token in self._token.finditer(text)] + findings
        if len(findings) < 2:
            return findings
        first, *others = sorted(findings, key=lambda found: (found.start, -found.end))
        settled = [first]
        for found in others:
            last = settled[-1]
            if found.start >= last.end:
                settled.append(found)
            elif found.end > last.end and last.action != "allow":
                settled[-1] = last._replace(end=found.end)
        return settled

    def _replacement(self, found: tuple[str, bytes, str, bool]) -> bytes:
        """For a finding without its place."""
        kind, value, action, unquoted = found
        action = action or self._actions.get(kind, "hash")
        if action == "drop" and not unquoted:
            return b""
        return self.token(kind, value) if action == "hash" else f"<{kind}>".encode()


def _is_json(value: bytes) -> bool:
    """Whether it is a JSON string, object or list, or the frame of one."""
    if value.lstrip()[:1] not in b'"[{':
        return False
    try:
        msgspec.json.decode(value.replace(SEPARATOR, b"0"), type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
