"""Runs the finders where their gates have hits."""

from collections.abc import Mapping, Sequence

from ..memo import Memo
from . import credentials, custom, emails, escapes, ibans, ips, numbers
from .config import PiiConfig
from .finding import Finding
from .gate import SEPARATOR, Gate
from .key_rules import KeyRules, Rule
from .keyed import KeyedValues
from .phones import Phones
from .quoting import Quoting

KEYED, CREDENTIAL, EMAIL, IBAN, IP, NUMBER, CUSTOM, ESCAPE = range(8)
Hits = Mapping[int, Sequence[int]]
"""By finder, the places in one text at which its gates matched."""


class Detector:
    def __init__(self, config: PiiConfig) -> None:
        self.rules = KeyRules(config.keys)
        self._phones = Phones(config.phone_regions)
        self._custom = custom.CustomTypes(config.patterns, config.words)
        self._not_hashed = {name for name, action in config.types.items() if action != "hash"}
        self._spellings = Memo(self._spelling, lambda raw, spelled: len(raw[1]) + len(spelled[1]) + 100, kilobytes=200)
        self.may_have_escapes = escapes.CommonEscapes().may_be_in
        self._gate = Gate(
            {
                KEYED: self.rules.gates,
                CREDENTIAL: credentials.GATES,
                EMAIL: emails.GATES,
                IBAN: ibans.GATES,
                IP: ips.GATES,
                NUMBER: numbers.GATES,
                ESCAPE: escapes.GATES + (custom.GATES if self._custom else ()),
            },
            {IBAN: ibans.GATE, NUMBER: numbers.GATE},
        )

    def scan(self, joined: bytes | memoryview) -> list[tuple[int, int]]:
        """The place and finder of every hit in texts that have a separator before and after each."""
        hits = self._gate.hits(joined)
        return (
            sorted(hits + [(found.end, CUSTOM) for found in self._custom.find(bytes(joined))]) if self._custom else hits
        )

    def hits_in(self, text: bytes) -> Hits:
        hits: dict[int, list[int]] = {}
        for place, finder in self.scan(SEPARATOR + text + SEPARATOR):
            hits.setdefault(finder, []).append(place - 1)
        return hits

    def find(self, quoting: Quoting, hits: Hits) -> list[Finding]:
        """Findings may overlap. Of two with the same extent, the earlier in the list is the better."""
        text, findings = quoting.text, []
        if KEYED in hits:
            findings += map(self._spelled, KeyedValues(quoting, self.rules).find(hits[KEYED]))
        if CUSTOM in hits:
            findings += self._custom.find(text)
        if CREDENTIAL in hits:
            findings += credentials.find_credentials(text)
        if EMAIL in hits:
            findings += emails.find_emails(text, hits[EMAIL])
        if IBAN in hits:
            findings += ibans.find_ibans(text, hits[IBAN])
        if IP in hits:
            findings += ips.find_ips(text, hits[IP])
        if NUMBER in hits:
            findings += numbers.find_numbers(text, hits[NUMBER], self._phones)
        return findings

    def find_under(self, key: str, rule: Rule, quoting: Quoting, *, is_json: bool) -> list[Finding]:
        """What is sensitive in a text that is all the value of `key`."""
        reader = KeyedValues(quoting, self.rules)
        found = reader.value(key, rule, 0, 0) if is_json else reader.scalar(rule, 0, len(quoting.text))
        return list(map(self._spelled, found))

    def _spelled(self, found: Finding) -> Finding:
        """With the value of a key in the spelling that it has everywhere."""
        return Finding(found.start, found.end, *self._spellings[found.type, found.value], found.action, found.unquoted)

    def _spelling(self, raw: tuple[str, bytes]) -> tuple[str, bytes]:
        kind, value = raw
        match kind:
            case "name" | "address":
                value = " ".join(value.decode(errors="replace").casefold().replace(",", " ").split()).encode()
            case "secret":
                value = credentials.secret_spelling(value)
            case "phone":
                value = self._phones.spelling(value)
            case "card" | "ssn":
                value = numbers.digits_of(value.removesuffix(b".0"))
            case "user" | "value":
                # An id that is an email or a phone keeps that token, unless its type is not to be hashed.
                hits = {finder: places for finder, places in self.hits_in(value).items() if finder != KEYED}
                for own in self.find(Quoting(value), hits):
                    if own.end - own.start == len(value) and not {own.type, kind} & self._not_hashed:
                        return own.type, own.value
        return kind, value
