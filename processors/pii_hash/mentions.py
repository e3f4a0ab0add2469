"""A record's user id where it recurs in that record: in its name, its status message, or an attribute under any key.

Content is left alone: a message must read the same in every span that resends it, whichever of them names the user.
So is the session id, which spans without a user share too.
"""

import re
from itertools import compress, count
from operator import contains

import numpy as np

from ...pipeline.batch import Batch
from ...pipeline.table import factorize
from ...pipeline.texts import TEXT, Column, Texts
from ...pipeline.vocabulary import Slot
from .redactor import Redactor

# `7` and `admin` would be found where they mean something else.
_DISTINCTIVE = re.compile(rb"\d{8,}|(?=.*\d)(?=.*[A-Za-z])[\w.@|:-]{5,128}")


def in_attributes(raw: Batch, values: Column, open_rows: Column, redactor: Redactor) -> Column:
    """`values` are the attributes' redacted texts, and `open_rows` those that no key has decided."""
    attributes, record = raw.attributes, raw.attributes["record"]
    is_session = attributes["value"] == raw.records.get("session_id", TEXT).take(record)
    searched = open_rows & ~is_session & (attributes["slot"] == int(Slot.PLAIN))
    return _without(raw.texts, raw.records["user_id"].take(record) * searched, values, redactor)


def in_columns(raw: Batch, redacted: Batch, redactor: Redactor) -> dict[str, Column]:
    users = raw.records["user_id"]
    return {name: _without(raw.texts, users, redacted.records[name], redactor) for name in ("name", "status_message")}


def _without(texts: Texts, users: Column, values: Column, redactor: Redactor) -> Column:
    rows = np.flatnonzero(users)
    rows = rows[texts.sizes(values[rows]) >= texts.sizes(users[rows])]
    if not len(rows):
        return values
    pairs, places = factorize(users[rows].astype(np.int64) << 32 | values[rows])
    results = (pairs & 0xFFFFFFFF).astype(TEXT)
    ids, candidates = texts.bytes_of(pairs >> 32), texts.bytes_of(results)
    holding = compress(count(), map(contains, candidates, ids))
    if found := [pair for pair in holding if _DISTINCTIVE.fullmatch(ids[pair])]:
        results[found] = texts.add([redactor.redact_user_in(candidates[pair], ids[pair]) for pair in found])
        values = values.copy()
        values[rows] = results[places]
    return values
