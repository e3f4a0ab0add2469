"""Stretches of time, as people write them and as the `…_within` views take them."""

from datetime import UTC, datetime, timedelta

from ..pipeline.errors import UserError
from ..pipeline.settings import seconds

BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
END = datetime(2262, 4, 11, tzinfo=UTC)
SINCE, UNTIL = "{since:DateTime64(9, 'UTC')}", "{until:DateTime64(9, 'UTC')}"
PERIOD = f"since = {SINCE}, until = {UNTIL}"
"""For use as `FROM calls_within({PERIOD})`, with the parameters `since` and `until`."""


def moment(text: str | None, default: datetime) -> datetime:
    """`24h` is that long ago. A date or time without a zone is UTC."""
    if not text:
        return default
    try:
        found = datetime.now(UTC) - timedelta(seconds=seconds(text))
    except OverflowError:
        return BEGINNING
    except ValueError:
        try:
            found = datetime.fromisoformat(text)
        except ValueError:
            raise UserError(
                f"{text!r} is not a time. Write an age such as 30m, 24h or 7d, or 2027-01-31T12:00."
            ) from None
    return min(max(found if found.tzinfo else found.replace(tzinfo=UTC), BEGINNING), END)
