"""Values that a key gives away inside a text: JSON at any depth, Python reprs, headers, queries and settings files."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from string import ascii_letters, digits
from typing import NamedTuple

from .escapes import unescaped
from .finding import Finding, run_start, skip
from .key_rules import AMBIGUOUS, LOGIN, LONGEST_KEY, KeyRules, Rule
from .pairs import element_content, separator_after
from .quoting import SPACE, Quoting, depth_of, string_end

_KEY_ALPHABET = (ascii_letters + digits + "_.- ").encode() + bytes(range(128, 256))
_IS = b" is ", "是".encode(), "为".encode()
_SAYS_IS = rb"%s|(?:%s|%s)(?=[!-~])" % _IS
# Also as Markdown writes it, and as code does: `**Key:** value`, `env["KEY"] = value`.
_SEPARATOR = re.compile(rb"(\\*+[\"'])?(?:\](?= ?=)|\*\*|`)? {0,32}([:=])(?:>|\*\*(?= ))?|(%s)" % _SAYS_IS)
_TOKEN = re.compile(
    rb"[bfru]?(?:(?P<quote>\\*+\")|(?P<apostrophe>\\*+'))|(?P<open>[\[{(]|[A-Z]\w*+\()|(?P<close>[\]})])"
    rb"|(?P<number>-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?(?![\w@-]))|(?P<word>[\w$]++)"
)
_SPACE = re.compile(SPACE)
_LEAD_IN = re.compile(SPACE + rb"\\*+[\"']?")
_BLANKS = re.compile(rb"[ \t]*(?:`(?=[^\s`]))?")
_BETWEEN_MEMBERS = re.compile(rb"(?:[\s,\0]|\\++[nrt])*+")
_AFTER_MEMBER_NAME = re.compile(rb" ?[:=]")
_AFTER_STRING = re.compile(SPACE + rb"(?:[,:\]}\0]|\\*+\"|\Z)")
_SCHEME = re.compile(rb"(?i:bearer|basic|token|digest|apikey) +(?=\S)")
_REST_OF_LINE = re.compile(rb"[^\r\n\"\\\0]{0,8192}[\x80-\xbf]*")
# Chinese has no spaces, so a value also ends at its full stop, or at a comma before more Chinese.
_CHINESE_STOP = rb"\xe3\x80\x82|[,;][\xe4-\xe9]"
_PHRASE = re.compile(rb"(?:[^\r\n\"\\\0&;<|), \xe3]++|(?!,? [\w.-]+[:=]|%s)[, \xe3])*+" % _CHINESE_STOP)
_LONGEST_PHRASE = 200
_NEXT_SETTING = rb";[A-Za-z][A-Za-z ]{2,31}="  # of a connection string
_SECRET_WORD = re.compile(rb"(?:(?!%s|%s)[^\s\"'`\\\0&]){0,8192}+[\x80-\xbf]*" % (_CHINESE_STOP, _NEXT_SETTING))
_UNQUOTED_ID = re.compile(rb"[\w.@+|:<>-]{0,256}")
_NOTHING = frozenset(b"null none nil undefined nan true false".split())
_TYPE_NAMES = frozenset(b"string str number integer int object array boolean bool bytes".split())
_PROSE = frozenset(b"the a an your my this is must should not required optional missing invalid incorrect any".split())
_CODE = re.compile(
    rb"\$(?:[{(]|[A-Z_]+\b)|<[\w :-]*>|[{=:]|%[(s]|\*\*\*"  # placeholders
    rb"|(?:[A-Za-z]{1,32}|\w{0,32}[._][\w.]{0,64})[(\[]|(?:self|this|os|process|args|config|settings|request)\."
    rb"|(?<== )[a-z]*[._][a-z._]+(?![^\s,;)\\\"])|(?<=: )[A-Za-z_.]+(?: \| | = |\) ?(?:->|[:{]))"  # variables, types
)
_SCHEMA_WORDS = frozenset(b"$ref anyOf oneOf allOf enum properties".split())


class _Container(NamedTuple):
    path: str
    rule: Rule | None
    first_finding: int
    members: dict[bytes, bytes]

    @property
    def is_schema(self) -> bool:
        """Whether it describes a sensitive value, as a tool's definition does, and is not one."""
        if not self.members or not self.rule or self.rule.action or self.rule in AMBIGUOUS:
            return False
        typed = self.members.get(b"type") in (*_TYPE_NAMES, b"[") or bool(self.members.keys() & _SCHEMA_WORDS)
        return (typed and b"value" not in self.members) or self.members.keys() <= {b"title", b"description"}


class KeyedValues:
    """Reads the values of one text. No finding crosses a quote of a string around it, so JSON stays valid."""

    def __init__(self, quoting: Quoting, rules: KeyRules) -> None:
        self.text, self.quoting, self.rules = quoting.text, quoting, rules
        self._opened: set[int] = set()

    def find(self, hits: Sequence[int]) -> Iterator[Finding]:
        """Each hit is just after a key, or in what separates it from its value."""
        text, taken = self.text, 0
        for hit in hits:
            floor = max(hit - LONGEST_KEY, 0)
            head = reduce(bytes.removesuffix, _IS, text[floor:hit]).rstrip(b"\\\"' :=,>]}*`\t\r\n")
            end = floor + len(head)
            start = run_start(text, end, _KEY_ALPHABET, floor)
            key = text[start:end].decode(errors="ignore")
            rule = self.rules.for_key(key)
            is_token = text[start - 1 : start] == b"<"
            if not rule or is_token or end < taken:
                continue
            separator = _SEPARATOR.match(text, end)
            if not separator and rule not in AMBIGUOUS:
                separator = separator_after(text, start, end, is_secret=rule.type == "secret")
                if text.startswith(b">", end) and (content := element_content(text, start)):
                    yield from self.scalar(rule, *content)
            if separator:
                for found in self._after(key, rule, separator):
                    # Keys inside a value go with it, but those between the members of an object do not.
                    if skip(_LEAD_IN, text, separator.end()) >= found.start:
                        taken = max(taken, found.end)
                    yield found

    def value(self, key: str, rule: Rule, start: int, depth: int) -> list[Finding]:
        """What is sensitive in the quoted string, number, object or list at `start`, inside `depth` strings."""
        findings: list[Finding] = []
        stack = [_Container(key, rule, 0, {})]
        member, place = b"", start
        while token := _TOKEN.match(self.text, skip(_BETWEEN_MEMBERS, self.text, place)):
            if token["quote"] and depth_of(len(token["quote"]) - 1) != depth:
                break
            value_start, value_end, place = self._extent(token, depth)
            value = self.text[value_start:value_end]
            if len(stack) > 1 and not token["open"] and (colon := _AFTER_MEMBER_NAME.match(self.text, place)):
                member, place = value, colon.end()
                continue
            path, own = self._member_rule(stack[-1], member)
            if member:
                stack[-1].members[member], member = value.lower(), b""
            if token["open"]:
                self._opened.add(token.start())
                stack.append(_Container(path, own, len(findings), {}))
            elif token["close"]:
                if (closed := stack.pop()).is_schema:
                    del findings[closed.first_finding :]
            elif token["word"] and value.lower() not in _NOTHING:
                break
            elif own and not (own is LOGIN and token["number"]):
                findings += self.scalar(own, value_start, value_end)
            if len(stack) <= 1:
                break
        return findings

    def scalar(self, rule: Rule, start: int, end: int, *, unquoted: bool = False) -> list[Finding]:
        if rule.type == "secret" and (scheme := _SCHEME.match(self.text, start, end)):
            start = scheme.end()
        value = unescaped(self.text[start:end]).strip()
        says_nothing = not value or value.lower() in _NOTHING or (value in _TYPE_NAMES and not rule.action)
        if says_nothing or (rule.fits and not rule.fits.fullmatch(value[:256])):
            return []
        return [Finding(start, end, rule.type, value, rule.action, unquoted)]

    def _member_rule(self, container: _Container, member: bytes) -> tuple[str, Rule | None]:
        """What is sensitive is so throughout, except for a person, whose members each have their own rule."""
        rule = container.rule
        if not member:
            return container.path, rule
        path = f"{container.path}.{member.decode(errors='ignore')}"[-LONGEST_KEY:]
        own = self.rules.for_key(path)
        if rule is None or rule in AMBIGUOUS or (own and own.action):
            return path, own
        return path, rule._replace(fits=None) if rule.type in ("name", "address") else rule

    def _after(self, key: str, rule: Rule, separator: re.Match[bytes]) -> list[Finding]:
        text, key_quote = self.text, separator[1] or b""
        start = skip(_SPACE if key_quote else _BLANKS, text, separator.end())
        token = _TOKEN.match(text, start)
        if start in self._opened:
            return []
        if not token or token["word"] or token["close"] or (token["number"] and not key_quote):
            return [] if key_quote else self._unquoted(key, rule, start, separator[2] or separator[3])
        depth = depth_of(len(key_quote) - 1) if key_quote.endswith(b'"') else self.quoting.depth_at(start)
        if token["quote"] and (own_depth := depth_of(len(token["quote"]) - 1)) != depth:
            if own_depth < depth and _AFTER_STRING.match(text, token.end()):
                return []  # The string around the key ends here: "Enter your password:".
            depth = own_depth
        return self.value(key, rule, start, depth)

    def _extent(self, token: re.Match[bytes], depth: int) -> tuple[int, int, int]:
        """The start and end of a token's content, and the end of the token."""
        start = token.end()
        if token["quote"]:
            return start, *string_end(self.text, start, depth)
        if quote := token["apostrophe"]:
            end = string_end(self.text, start, depth - 1, closing=quote)[0]
            return start, end, end + len(quote) * self.text.startswith(quote, end)
        return token.start(), start, start

    def _unquoted(self, key: str, rule: Rule, start: int, separator: bytes) -> list[Finding]:
        """`password=hunter2` has a value. `password: str`, `password = read()` and `password: the old one` do not."""
        text = self.text
        if rule in AMBIGUOUS or rule.type in ("phone", "card", "ssn"):
            return []
        if rule.type == "secret":
            start = skip(_SCHEME, text, start)
        if _CODE.match(text, start):
            return []
        value = _unquoted_value(text, start, key, rule).rstrip(b" .,;:)]}")
        is_variable = separator == b"=" and key.encode().endswith(value)  # connect(password=password)
        if not value or is_variable or (not rule.action and _is_prose(key, rule, value, separator)):
            return []
        return self.scalar(rule, start, start + len(value), unquoted=True)


def _unquoted_value(text: bytes, start: int, key: str, rule: Rule) -> bytes:
    if rule.type in ("name", "address"):
        ahead = text[start : start + _LONGEST_PHRASE + LONGEST_KEY]
        phrase = ahead[: skip(_PHRASE, ahead, 0)]
        if len(phrase) > _LONGEST_PHRASE:  # It runs on into a paragraph: its whole sentences are taken.
            return phrase[: phrase.rfind(b". ", 0, _LONGEST_PHRASE) + 1]
        return phrase
    pattern = (
        _REST_OF_LINE if key.lower().endswith("cookie") else _SECRET_WORD if rule.type == "secret" else _UNQUOTED_ID
    )
    return text[start : skip(pattern, text, start)]


def _is_prose(key: str, rule: Rule, value: bytes, separator: bytes) -> bool:
    """Whether it is part of a sentence, and not of a query or a settings file."""
    if value.split()[0].lower() in _PROSE:
        return True
    if rule.type in ("name", "address"):
        return separator != b"=" and key[-1].isascii() and ("_" not in key or value[:1].islower())
    return value.isalpha() and separator != b"=" and (rule.type != "secret" or separator in _IS)
