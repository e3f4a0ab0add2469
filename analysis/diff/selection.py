"""Which calls make up one side of a drift report: `prompt_version=4,7d..`."""

import re
from datetime import datetime
from typing import Any

import msgspec

from ...pipeline.errors import UserError
from ..period import BEGINNING, END, PERIOD, UNTIL, moment

SYSTEM_DIGEST = "leftPad(lower(hex(system_digest)), 16, '0')"

_COLUMNS = {
    "agent": "agent_name",
    "service": "service",
    "service_version": "service_version",
    "model": "request_model, response_model",
    "provider": "provider",
    "prompt": "prompt_name",
    "prompt_version": "prompt_version",
    "system": SYSTEM_DIGEST,
}
_ATTRIBUTE = "attr."
_SYNTAX = (
    f"Write a period (7d.., 14d..7d, 2027-01-01..2027-01-08) or KEY=VALUE, or several joined by commas. "
    f"The keys are {', '.join(_COLUMNS)} and {_ATTRIBUTE}NAME."
)


class Selection(msgspec.Struct):
    text: str
    since: datetime = BEGINNING
    until: datetime = END
    equal: dict[str, str] = {}

    @property
    def reads_spans(self) -> bool:
        return any(key.startswith(_ATTRIBUTE) for key in self.equal)

    def query(self) -> tuple[str, dict[str, Any]]:
        """A subquery for the calls, and its parameters. A run's tool calls go with its matching model calls."""
        conditions, parameters = [f"start_time < {UNTIL}"], {"since": self.since, "until": self.until}
        of_model = []
        for number, (key, value) in enumerate(self.equal.items()):
            parameters |= {f"key{number}": key.removeprefix(_ATTRIBUTE), f"value{number}": value}
            name, wanted = f"{{key{number}:String}}", f"{{value{number}:String}}"
            if key in _COLUMNS:
                of_model.append(f"has([{_COLUMNS[key]}], {wanted})")
            else:
                matches = f"attributes[{name}] = {wanted} OR resource_attributes[{name}] = {wanted}"
                conditions.append(f"trace_id IN (SELECT trace_id FROM spans WHERE {matches})")
        if matches := " AND ".join(of_model):
            runs = f"SELECT trace_id FROM calls_within({PERIOD}) WHERE {matches}"
            conditions.append(f"(({matches}) OR kind != 'model' AND trace_id IN ({runs}))")
        return f"(SELECT * FROM calls_within({PERIOD}) WHERE {' AND '.join(conditions)})", parameters


def is_selection(text: str) -> bool:
    return "=" in text or ".." in text


def parse_selection(text: str) -> Selection:
    selection = Selection(text)
    for term in filter(None, map(str.strip, re.split(r",(?=[^,]*(?:=|\.\.)|\s*$)", text))):
        key, equals, value = (part.strip() for part in term.partition("="))
        key = key if key.startswith(_ATTRIBUTE) else key.replace(".", "_").replace("-", "_")
        if equals and value and (key in _COLUMNS or key.startswith(_ATTRIBUTE)):
            if selection.equal.setdefault(key, value) != value:
                raise UserError(f"{text!r} gives {key} two values, and no call has both.")
        elif not equals and ".." in term:
            since, _, until = term.partition("..")
            selection.since = max(selection.since, moment(since.strip(), BEGINNING))
            selection.until = min(selection.until, moment(until.strip(), END))
        else:
            raise UserError(f"{term!r} selects nothing. {_SYNTAX}")
    if selection.since >= selection.until:
        raise UserError(f"The period in {text!r} ends before it begins. The earlier time comes first, as in 14d..7d.")
    return selection
