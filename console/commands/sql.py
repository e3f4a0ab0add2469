import sys
from typing import Annotated

import typer

from ...analysis.free_sql import run_sql
from ..options import ConfigOption, DataDirOption, JsonOption
from ..site import ask


def sql(
    query: Annotated[
        str, typer.Argument(help="ClickHouse SQL over spans, calls, traces, edges and logs; - for stdin.")
    ],
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Run a read-only SQL query."""
    import msgspec

    from ..output import as_text, print_table

    query = sys.stdin.read() if query == "-" else query
    answer = ask(config, data_dir, run_sql, query, "JSONEachRow" if json else "JSONCompact")
    if json or not answer.startswith(b'{\n\t"meta"'):  # The query may have named a FORMAT of its own.
        sys.stdout.buffer.write(answer)
        return
    result = msgspec.json.decode(answer)
    names = [column["name"] for column in result["meta"]]
    numeric = [
        name
        for name, column in zip(names, result["meta"], strict=True)
        if "Int" in column["type"] or "Float" in column["type"]
    ]
    rows = (["NULL" if value is None else as_text(value) for value in row] for row in result["data"])
    print_table(names, rows, numeric)
