from typing import Annotated

import typer

from ..options import ConfigOption, DataDirOption, JsonOption, TraceArgument
from ..site import ask


def explain(
    trace_id: TraceArgument,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, as a postmortem's first draft.")
    ] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Explain a run: its symptom, the earliest anomaly, the path between them, and what is unknown."""
    import msgspec

    from ...analysis.explain import Worksheet, explain_trace
    from ..output import print_json
    from ..worksheet_text import as_markdown, print_worksheet

    if markdown and json:
        raise typer.BadParameter("give --markdown or --json, not both")
    sheet = msgspec.convert(ask(config, data_dir, explain_trace, trace_id), Worksheet)
    if json:
        print_json(sheet)
    elif markdown:
        typer.echo(as_markdown(sheet))
    else:
        print_worksheet(sheet)
