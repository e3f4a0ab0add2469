from pathlib import Path
from typing import Annotated

import typer

from ..options import ConfigOption, DataDirOption, JsonOption
from ..site import enter


def ingest(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files (.pb, .json, .jsonl) or folders.")],
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Run saved OTLP requests through the pipeline, and return when all is stored."""
    from rich.console import Console
    from rich.progress import Progress

    from ..ingestion import Report, ingest_files
    from ..logs import configure_logs
    from ..output import plural, print_json, printable

    configure_logs()
    report, stderr = Report(), Console(stderr=True)
    bar = Progress(console=stderr, transient=True, disable=not stderr.is_terminal)
    with bar, enter(config, data_dir, serve=True) as site:
        task = bar.add_task("Starting", total=None)
        for step in site.call(ingest_files, [path.absolute() for path in paths]):
            if isinstance(step, Report):
                report = step
            else:
                done, total = step
                bar.update(task, completed=done, total=total, description="Reading" if done < total else "Storing")
    for label, lines in (("skipped", report.skipped), ("error", report.errors)):
        for line in lines:
            typer.echo(printable(f"{label}: {line}"), err=True)
    if json:
        print_json(report)
    else:
        records = f"{plural(report.spans, 'span')} and {plural(report.logs, 'log')}"
        typer.echo(f"Ingested {records} from {plural(report.requests, 'request')}.")
    raise typer.Exit(bool(report.errors))
