"""The options, and the exit status, that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

CHECK_FAILED = 3
"""The exit status when the command worked and what it checked did not hold. 1 and 2 are errors."""

ConfigOption = Annotated[
    str | None,
    typer.Option("--config", metavar="FILE", envvar="SPANMILL_CONFIG", help="A YAML file, `default` or `production`."),
]
DataDirOption = Annotated[
    Path | None,
    typer.Option(
        "--data-dir", metavar="DIR", envvar="SPANMILL_DATA_DIR", help="For the spool, key and embedded store."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="REGEX", help="Text that may vary, such as today's date. Can be repeated."),
]
SinceOption = Annotated[str | None, typer.Option("--since", help="An age such as 24h, or a time in UTC.")]
UntilOption = Annotated[str | None, typer.Option("--until", help="The same.")]
TraceArgument = Annotated[str, typer.Argument(help="A trace id, or its first digits.")]
