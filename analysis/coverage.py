"""Which questions about an agent the stored telemetry can answer. `checklist.toml` holds the questions."""

from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from ..pipeline.vocabulary import Slot
from .period import BEGINNING, END, PERIOD, SINCE, UNTIL

if TYPE_CHECKING:
    from .store import Store

TRACES_EXAMINED = 5000
_ENOUGH = 0.9
"""A run that fails early lacks most things, so a need is met if this share of traces meets it."""

Signs = frozenset[str]


class Item(msgspec.Struct, forbid_unknown_fields=True):
    question: str
    needs: list[list[str]]
    when: list[str] = []
    occasional: bool = False


class Area(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    when: list[str]
    items: list[Item]


class Gap(msgspec.Struct):
    attribute: str
    traces_without: int


class Answer(msgspec.Struct):
    area: str
    question: str
    status: Literal["answered", "partly", "missing", "not_applicable"]
    traces: int
    """How many traces the question applies to."""
    gaps: list[Gap]


class Coverage(msgspec.Struct):
    traces: int
    items: list[Answer]


@cache
def checklist() -> list[Area]:
    text = Path(__file__).with_name("checklist.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[Area]])["areas"]


def known_signs() -> set[str]:
    lists = (signs for area in checklist() for item in area.items for signs in (area.when, item.when, *item.needs))
    return {sign for signs in lists for sign in signs}


def report_coverage(
    store: "Store", since: datetime = BEGINNING, until: datetime = END, service: str | None = None
) -> Coverage:
    """Over the newest kept traces of the period."""
    traces = _count_traces(store, since, until, service)
    return Coverage(sum(traces.values()), [_answer(area, item, traces) for area in checklist() for item in area.items])


def _answer(area: Area, item: Item, traces: dict[Signs, int]) -> Answer:
    applicable = {signs: count for signs, count in traces.items() if not signs.isdisjoint(item.when or area.when)}
    total = sum(applicable.values())
    met = [sum(count for signs, count in applicable.items() if not signs.isdisjoint(need)) for need in item.needs]
    enough = 1 if item.occasional else _ENOUGH * total
    gaps = [
        Gap(need[0], total - count) for need, count in zip(item.needs, met, strict=True) if total and count < enough
    ]
    status = "not_applicable" if not total else "answered" if not gaps else "partly" if any(met) else "missing"
    return Answer(area.name, item.question, status, total, gaps)


def _count_traces(store: "Store", since: datetime, until: datetime, service: str | None) -> dict[Signs, int]:
    """How many traces show each distinct set of signs."""
    columns = sorted(sign.removeprefix("field:") for sign in known_signs() if sign.startswith("field:"))
    field_signs = ", ".join(f"if(ifNull(toString({name}), '') != '', 'field:{name}', '')" for name in columns)
    query = f"""
        WITH examined AS (
            SELECT trace_id FROM trace_heads
            WHERE kept AND start_time BETWEEN {SINCE} AND {UNTIL}
                {"" if service is None else "AND service = {service:String}"}
            ORDER BY start_time DESC, trace_id LIMIT {TRACES_EXAMINED}
        )
        SELECT signs, count() AS traces FROM (
            SELECT arraySort(groupUniqArrayArray(arrayIntersect(found, {{known:Array(String)}}))) AS signs
            FROM (
                SELECT trace_id, arrayConcat(
                    mapKeys(attributes), extras.key, [concat('kind:', toString(kind)), {field_signs}],
                    arrayMap(slot -> {{slots:Array(String)}}[slot + 1], extras.slot)
                ) AS found
                FROM stored_records FINAL WHERE trace_id IN examined
                UNION ALL
                SELECT trace_id, [concat('edge:', type)] FROM edges WHERE trace_id IN examined
                UNION ALL
                SELECT trace_id, ['context'] FROM calls_within({PERIOD})
                WHERE trace_id IN examined AND context_user IS NOT NULL
            )
            GROUP BY trace_id
        )
        GROUP BY signs
    """
    slots = [f"content:{slot.name.lower()}" for slot in Slot]
    found = store.rows(query, since=since, until=until, service=service, known=sorted(known_signs()), slots=slots)
    return {frozenset(row["signs"]): row["traces"] for row in found}
