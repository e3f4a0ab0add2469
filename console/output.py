"""How commands print. Stored text is only ever shown as text: it cannot style the output or steer the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

UNKNOWN = "–"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WIDTH_OF_A_PIPE = 10_000


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)


def say(text: str = "", style: str = "") -> None:
    console().print(Text(printable(text), style), soft_wrap=True)


def print_notes(notes: Sequence[str]) -> None:
    if notes:
        say("\n" + "\n".join(notes), "dim")


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]], numeric: Iterable[str] = ()) -> None:
    """`numeric` names the headings whose columns are aligned to the right."""
    table, right = Table(box=None, pad_edge=False, header_style="bold"), set(numeric)
    for heading in headings:
        table.add_column(printable(heading), justify="right" if heading in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(printable(cell) if isinstance(cell, str) else cell for cell in row))
    console().print(table)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def one_line(text: str, limit: int) -> str:
    line = printable(" ".join(text[: 4 * limit].split()))
    return line if len(line) <= limit and len(text) <= 4 * limit else line[: limit - 1] + "…"


def count(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.0f}"


def percent(share: float | None, digits: int = 0) -> str:
    return UNKNOWN if share is None else f"{share:.{digits}%}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if usd < 0:
        return f"-{money(-usd)}"
    return f"${usd:,.2f}" if usd >= 10 or usd == 0 else f"${usd:.4f}" if usd >= 0.001 else f"${usd:.6f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 1000:
        return f"{ms:.0f} ms" if ms >= 10 else f"{ms:.1f} ms"
    return f"{ms / 1000:.1f} s" if ms < 120_000 else f"{ms / 60_000:.1f} min"


def when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"
