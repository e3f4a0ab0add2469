"""A query that a person wrote. It is for the data folder's owner alone: the engine can read any of their files."""

import re
from typing import TYPE_CHECKING

from ..pipeline.errors import UserError

if TYPE_CHECKING:
    from .store import Store

_READ_ONLY = 164
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`")
_OUTPUT = {
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_quote_64bit_floats": 0,
    "output_format_json_escape_forward_slashes": 0,
    "output_format_json_validate_utf8": 1,
}


def run_sql(store: "Store", query: str, output_format: str) -> bytes:
    from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

    # Any query may reach the payloads, and its text may hold what a person searched for, so that is left out.
    store.audit.record("sql")
    _ = store.clickhouse  # Opening the store removes what has expired.
    # A client of its own, since `readonly` cannot be lifted again.
    client = store.new_client()
    try:
        (parsed,) = client.query("SELECT formatQuerySingleLine({query:String})", {"query": query}).first_row
        keywords = _QUOTED.sub("''", parsed)
        if "INTO OUTFILE" in keywords:  # The embedded engine would write it, read-only or not.
            raise UserError("INTO OUTFILE is not allowed. Redirect the output instead.")
        for name, value in (_OUTPUT | {"readonly": 1}).items():
            client.set_client_setting(name, value)
        return client.raw_query(
            parsed, fmt=None if re.search(r" FORMAT \w+( SETTINGS .*)?$", keywords) else output_format
        )
    except OperationalError:
        raise
    except DatabaseError as error:
        if error.code == _READ_ONLY:
            raise UserError("`spanmill sql` is read-only.") from None
        cause = re.sub(
            r"^.*?DB::Exception: |: (In scope|while executing) SELECT formatQuery.*| \(version .*",
            "",
            str(error),
            flags=re.S,
        )
        raise UserError(cause) from None
    finally:
        client.close()
