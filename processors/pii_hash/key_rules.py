"""What a key says about its value. A rule names the words that the key ends in, however they are joined."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from ..memo import Memo


class Rule(NamedTuple):
    type: str
    fits: re.Pattern[bytes] | None = None
    """What a value must look like, under a key that has other meanings too."""
    action: str = ""
    """Set by the user's rules; the others follow their type."""


PERSON = Rule("person", re.compile(rb"(?!)"))
"""Not sensitive itself, but members of it may be: `customer: {name: …}`."""
LOGIN = Rule("user", re.compile(rb"(?!\d*\.\d+\Z)[\w.@+|:<>-]{1,128}"))
"""For a bare `user`, which may also be a turn of a conversation or a CPU time."""
AMBIGUOUS = (PERSON, LOGIN)
"""Everyday words, which count as keys only before a quoted value or an object."""

_PEOPLE = "customer|patient|recipient|sender|contact|employee|passenger|guest|person|holder"
_DIGITS = rb"[ ()+.-]*(?:\d[ ()./-]*){%d,%d}"
_NO_REPOSITORY_OR_CLASS = re.compile(rb"(?![\w.-]+/[\w.-]+\Z|\w+\.\w+\.[\w.]+\Z).*", re.DOTALL)
# The first that matches decides, so the exceptions come first.
_BUILT_IN: list[tuple[str, Rule | None]] = [
    (
        "(?:page|next|continuation|sync|cursor) token|(?:server|peer|mac|ip|email|memory) address"
        "|(?:cpu|tokens?|time|count) user",
        None,
    ),
    (
        "password(?: confirm| confirmation| hash)?|passwd|passphrase|passcode|secret|authorization|cookie|credentials?"
        "|(?:db|user|admin|root|smtp|mail|redis|mysql|proxy) (?:pass|pwd)|cvv|cvc|secret key base"
        "|(?:api|access|secret|private|account|signing|encryption|subscription) key"
        "|(?:access|refresh|auth|api|id|session|security|bearer|csrf|xsrf) token|密码|密钥|口令",
        Rule("secret"),
    ),
    ("passwords|secrets|api keys", Rule("secret", re.compile(rb"(?=.*[0-9=!@#])\S{4,}"))),
    ("pwd", Rule("secret", re.compile(rb"[^/~].*"))),
    ("token", Rule("secret", re.compile(rb"(?![\d.e+-]+\Z)(?=.*\d)[\w.~+/=:-]{16,}"))),
    (
        "(?:user|enduser|actor|approver) (?:ids?|uuid)|user name|enduser pseudo id|user account (?:id|uuid)"
        "|(?:llm|openai|request) user|mastra metadata resource id|用户名",
        Rule("user"),
    ),
    ("user|enduser|actor|approver", LOGIN),
    (
        f"(?:full|first|last|middle|given|family|maiden|legal|{_PEOPLE}) name|surname|cardholder|姓名",
        Rule("name", _NO_REPOSITORY_OR_CLASS),
    ),
    (
        "(?:shipping|billing|delivery|home|postal|mailing|street) address|address line[12]?|street|住址|收货地址",
        Rule("address"),
    ),
    ("address|地址", Rule("address", re.compile(rb"(?!.*://)(?:.*\d.* .*|.* .*\d.*|.*[\x80-\xff].*)", re.DOTALL))),
    (
        "(?:phone|mobile|fax)(?: number| no)?|telephone|cellphone|tel|msisdn",
        Rule("phone", re.compile(_DIGITS % (7, 15))),
    ),
    ("(?:card|cc) (?:number|no)|credit card", Rule("card", re.compile(_DIGITS % (12, 19)))),
    ("ssn|social security number", Rule("ssn", re.compile(_DIGITS % (9, 9)))),
    (_PEOPLE, PERSON),
]
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_0-9A-Za-z]+")
_WORD_START = r"(?:(?<![0-9a-z])|(?=passw|secret|api ?key))"  # PGPASSWORD, mysecret
_INDEX = re.compile(r"\.\d+\Z")
LONGEST_KEY = 128
_OTHER_GATES = (
    rb"(?:password|api[ _-]?key) is ",
    rb"--[a-z-]*(?:password|passphrase|key|token|secret) ",
    r"密码(?:是|为)|\\u7801\\+u(?:662f|4e3a)".encode(),
)


class KeyRules:
    def __init__(self, actions: Mapping[str, str]) -> None:
        own = {" ".join(_WORD.findall(key)).lower(): action for key, action in actions.items()}
        self._endings: list[tuple[str, Rule | None]] = [
            (ending, Rule("value", action=own[ending])) for ending in sorted(own, key=len, reverse=True)
        ]
        self._endings += _BUILT_IN
        self._patterns = [
            (re.compile(rf"{_WORD_START}(?:{ending.replace(' ', ' ?')})(?: ?\d)?\Z"), rule)
            for ending, rule in self._endings
        ]
        self._remembered = Memo(self._look_up, lambda key, _: len(key), kilobytes=1200)

    @property
    def gates(self) -> tuple[bytes, ...]:
        """Each ending, then what stands between a key and its value. The `user:` of a token is no key."""
        # One expression with an optional run of backslashes would be ten times slower, and so would one for all rules.
        usual = r"""["']:|\\[\\"']|[:=]| [:=]|["'] [:=]|：|\\uff1a"""
        rarer = r"""["'](?:[,\]]|\s*\})|>|[*`]|["']?  +[:=]"""
        gates = [
            f"[^<](?:{_spellings(ending)})(?:{usual if rule in AMBIGUOUS else f'{usual}|{rarer}'})".encode()
            for ending, rule in self._endings
            if rule
        ]
        return *gates, *_OTHER_GATES

    def for_key(self, key: str) -> Rule | None:
        return self._remembered[key[-LONGEST_KEY:]]

    def _look_up(self, key: str) -> Rule | None:
        words = " ".join(_WORD.findall(_INDEX.sub("", key))).lower()
        for pattern, rule in self._patterns:
            if pattern.search(words):
                return rule
        # A flattened object: `shipping_address.city`.
        parent = self.for_key(key.rpartition(".")[0]) if "." in key else None
        return parent if parent and (parent.action or parent == Rule("address")) else None


def _spellings(ending: str) -> str:
    """Python's JSON escapes whatever is not ASCII."""
    return re.sub(r"[^\0-\x7f]+", lambda word: f"(?:{word[0]}|{_as_escapes(word[0])})", ending).replace(" ", "[ _.-]?")


def _as_escapes(word: str) -> str:
    return json.dumps(word)[1:-1].replace("\\", r"\\+")
