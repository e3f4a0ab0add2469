"""Finds a run by its id, and reads the rows of traces from the quickest views that are right for them."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from ..pipeline.errors import UserError

if TYPE_CHECKING:
    from .store import Store

_IDS = "(ids = {ids:Array(String)})"
_SHARED_FINGERPRINT = """
    SELECT 1 FROM stored_calls WHERE fingerprint IN {fingerprints:Array(UInt64)}
    GROUP BY fingerprint HAVING count() > 1 LIMIT 1
"""
_MOST_FINGERPRINTS = 1000
"""They go to ClickHouse as one parameter, which a server limits in size."""


class NoSuchRun(UserError):
    pass


class Views(NamedTuple):
    """What follows `FROM` to read the rows of some traces, which are given as the parameter `ids`."""

    traces: str
    calls: str


def bare_id(text: str) -> str:
    """A trace id as it is stored. Other tools print it in capitals, after `0x`, or as a UUID."""
    return text.strip().lower().removeprefix("0x").replace("-", "")


def find_run(store: "Store", text: str) -> dict[str, Any]:
    """The `trace_heads` row whose id is `text`, or begins with it."""
    wanted = bare_id(text)
    if not re.fullmatch(r"[0-9a-f]{4,32}", wanted):
        raise UserError(f"{text!r} is not a trace id: that is 32 hex digits, of which the first 4 or more will do.")
    matches = "trace_id = {id:String}" if len(wanted) == 32 else "startsWith(trace_id, {id:String})"
    if not (runs := store.rows(f"SELECT * FROM trace_heads WHERE {matches} LIMIT 2", id=wanted)):
        raise NoSuchRun(f"No trace {wanted} is stored. A trace is stored a few seconds after its root span ends.")
    if len(runs) > 1:
        raise UserError(f"Several traces begin with {wanted}. Give more of the id.")
    return runs[0]


def views_of(store: "Store", trace_ids: list[str]) -> Views:
    """The plain views, unless one of the traces may have a call that needs correcting."""
    if _has_doubtful_calls(store, trace_ids):
        return Views(f"traces_of{_IDS}", f"calls_of{_IDS}")
    return Views(f"plain_traces_of{_IDS}", f"plain_calls_of{_IDS}")


def read_calls(store: "Store", trace_ids: list[str]) -> list[dict[str, Any]]:
    """The traces' rows of `calls`, by start. Quicker than `views_of`, since the plain rows say what is left to ask."""

    def read(view: str) -> list[dict[str, Any]]:
        return store.rows(f"SELECT * FROM {view}{_IDS} ORDER BY start_time, span_id", ids=trace_ids)

    calls = read("plain_calls_of")
    fingerprints = list({call.pop("fingerprint") for call in calls} - {0})
    unusual = [call for call in calls if call.pop("is_unusual")]
    if unusual or len(fingerprints) > _MOST_FINGERPRINTS:
        is_in_doubt = _has_doubtful_calls(store, trace_ids)
    else:
        is_in_doubt = bool(fingerprints and store.rows(_SHARED_FINGERPRINT, fingerprints=fingerprints))
    return read("calls_of") if is_in_doubt else calls


def _has_doubtful_calls(store: "Store", trace_ids: list[str]) -> bool:
    return bool(store.rows(f"SELECT 1 FROM doubtful_calls_of{_IDS} LIMIT 1", ids=trace_ids))
