from collections import Counter
from itertools import groupby
from typing import Annotated

import typer

from ..options import ConfigOption, DataDirOption, JsonOption, SinceOption, UntilOption
from ..site import ask

_MARKS = {"answered": ("yes", "green"), "partly": ("partly", "yellow"), "missing": ("no", "red")}


def coverage(
    since: SinceOption = None,
    until: UntilOption = None,
    service: Annotated[str | None, typer.Option(help="Only runs that this service started.")] = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Tell which questions your telemetry can answer, and which attribute would close each gap."""
    from rich.text import Text

    from ...analysis.coverage import report_coverage
    from ...analysis.period import BEGINNING, END, moment
    from .. import output

    report = ask(config, data_dir, report_coverage, moment(since, BEGINNING), moment(until, END), service)
    if json:
        return output.print_json(report)
    if not report.traces:
        return typer.echo("No kept runs found, so there is nothing to judge by.")
    console = output.console()
    applicable = [item for item in report.items if item.status != "not_applicable"]
    for area, items in groupby(applicable, lambda item: item.area):
        console.print(area, style="bold")
        for item in items:
            mark, colour = _MARKS[item.status]
            console.print(Text.assemble((f"  {mark:<8}", colour), item.question))
            for gap in item.gaps:
                share = f" (missing in {gap.traces_without:,} of {item.traces:,} runs)"
                console.print(f"{'':<12}add {gap.attribute}{share * (gap.traces_without < item.traces)}", style="dim")
        console.print()
    counts = Counter(item.status for item in report.items)
    console.print(
        f"Of {len(report.items)} questions: {counts['answered']} answered, {counts['partly']} partly, "
        f"{counts['missing']} not, and {counts['not_applicable']} about things that these runs do not do. "
        f"Runs examined: {report.traces:,}."
    )
    return None
