"""From what a person typed to what is to be looked for."""

import re
from typing import Literal

from ...pipeline.errors import UserError
from ...pipeline.privacy.erasure import TOKEN_DIGITS, Subject, Trait
from ..identity import session_tokens, user_tokens, value_tokens
from ..run_lookup import bare_id, find_run
from ..store import Store

Kind = Trait | Literal["trace"]
_MASK = re.compile(r"(<[a-z0-9_]+>)?")


def subject_of(store: Store, kind: Kind, text: str) -> Subject:
    if not text.strip():
        raise UserError(f"--{kind} is empty.")
    if kind == "trace":
        return Subject(kind, frozenset([_trace_id(store, text)]))
    if kind == "value":
        tokens = " ".join(value_tokens(store, text)).encode()
        spellings = TOKEN_DIGITS.findall(tokens)
    else:
        # A masked or dropped id is the same for everyone.
        tokens = (user_tokens if kind == "user" else session_tokens)(store, text)
        spellings = [token.encode() for token in tokens if not _MASK.fullmatch(token)]
    if not spellings:
        raise UserError(
            f"This config makes no token of that {kind}, so nothing can be found by it. Forget by another option."
        )
    return Subject(kind, frozenset(spellings))


def _trace_id(store: Store, text: str) -> bytes:
    """A whole id need not be stored: its trace may be in a spool, or yet to come."""
    digits = bare_id(text)
    if not re.fullmatch(r"[0-9a-f]{32}", digits):
        digits = find_run(store, text)["trace_id"]
    if not int(digits, 16):
        raise UserError("An id of zeros is no trace. Logs outside any trace are found by user, session or value.")
    return bytes.fromhex(digits)
