"""Times that applications write themselves, in an attribute or a line of their own log."""

from datetime import UTC, datetime, timedelta
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EARLIEST_UNIX_TIME = 10**17
"""In ns, a day in 1973. A number is in the finest unit that puts it after this, or else in seconds."""


def nanoseconds(time: Any) -> int | None:
    """From ISO 8601, in UTC unless it says otherwise, or from Unix time in s, ms, µs or ns. None for anything else."""
    try:
        if type(time) in (int, float):
            unit = next((unit for unit in (1, 10**3, 10**6) if time * unit >= _EARLIEST_UNIX_TIME), 10**9)
            return round(time * unit)
        moment = datetime.fromisoformat(time)
    except (TypeError, ValueError, OverflowError):
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
