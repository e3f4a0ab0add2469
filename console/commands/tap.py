from typing import Annotated

import typer

from ..options import ConfigOption, DataDirOption
from ..site import enter


def tap(
    service: Annotated[str | None, typer.Option(help="Only this service. `*` stands for anything.")] = None,
    name: Annotated[str | None, typer.Option(help="Only records of this name. `*` stands for anything.")] = None,
    trace: Annotated[str | None, typer.Option(help="Only traces whose id starts so.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Only spans that failed.")] = False,
    attributes: Annotated[bool, typer.Option("--attributes", help="Show attributes and content too.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Stop after this many records.")] = None,
    rate: Annotated[int, typer.Option(min=1, help="The most records to show in a second.")] = 200,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: Annotated[bool, typer.Option("--json", help="Print OTLP/JSON, a request a line.")] = False,
) -> None:
    """Watch spans and logs arrive at the running sidecar, redacted and not yet sampled."""
    from ..tap import Wish, watch

    with enter(config, data_dir) as site:
        glimpses = site.call(watch, Wish(service, name, trace, errors, attributes, json, limit, rate))
        next(glimpses)
        typer.echo("Watching. Ctrl-C stops.", err=True)
        skipped = 0
        for glimpse in glimpses:
            if skipped and (glimpse.lines or not glimpse.skipped):
                typer.echo(f"… {skipped:,} records skipped; narrow the filter, or raise --rate", err=True)
                skipped = 0
            skipped += glimpse.skipped
            for line in glimpse.lines:
                typer.echo(line)
