from typing import Annotated

import typer

from ...pipeline.errors import UserError
from ..options import CHECK_FAILED, ConfigOption, DataDirOption, IgnoreOption, JsonOption
from ..site import ask


def diff(
    a: Annotated[str, typer.Argument(help="The baseline: a trace id, a period (14d..7d) or a version (model=gpt-4o).")],
    b: Annotated[str, typer.Argument(help="What to compare with it, of the same sort.")],
    where: Annotated[str, typer.Option(metavar="TERMS", help="Narrow both periods or versions: agent=support.")] = "",
    token_budget: Annotated[
        str | None, typer.Option(metavar="LIMIT", help="Exit 3 if B's tokens a run exceed 1.3x, 30% over A, or 20000.")
    ] = None,
    fail_on_divergence: Annotated[
        bool, typer.Option("--fail-on-divergence", help="Exit 3 if the runs diverge.")
    ] = False,
    ignore: IgnoreOption = None,
    full: Annotated[bool, typer.Option("--full", help="List every step, however many.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Find where two runs part ways, or what drifted between two periods or versions.

    A period is FROM..TO, of which either may be left out. A version is KEY=VALUE, with the keys prompt_version,
    service_version, model, provider, prompt, system, agent, service and attr.NAME. Join several with commas.
    """
    import msgspec

    from ...analysis.diff.drift import drift
    from ...analysis.diff.runs import diff_runs
    from ...analysis.diff.selection import is_selection
    from ...analysis.diff.totals import check_budget
    from ..diff_text import print_budget, print_drift, print_run_diff
    from ..output import print_json

    if is_selection(a) != is_selection(b):
        raise UserError("Compare two trace ids, or two periods or versions, such as 14d..7d and 7d.., not one of each.")
    if is_selection(a):
        if fail_on_divergence or ignore:
            raise UserError("--fail-on-divergence and --ignore are for two runs, not for periods or versions.")
        report = ask(config, data_dir, drift, a, b, where)
        tokens, diverged = report.metrics["tokens_per_run"], False
        if not json:
            print_drift(report)
    else:
        if where:
            raise UserError("--where narrows periods or versions, not two runs.")
        report = ask(config, data_dir, diff_runs, a, b, ignore or ())
        tokens, diverged = report.totals["tokens"], report.divergence is not None
        if not json:
            print_run_diff(report, full)
    budget = None if token_budget is None else check_budget(token_budget, tokens)
    if json:
        print_json(msgspec.structs.asdict(report) | {"budget": budget})
    elif budget:
        print_budget(budget)
    if (budget and budget.exceeded) or (fail_on_divergence and diverged):
        raise typer.Exit(CHECK_FAILED)
