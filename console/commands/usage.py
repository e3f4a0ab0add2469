from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from ..options import ConfigOption, DataDirOption, JsonOption, SinceOption, UntilOption
from ..site import ask

By = Literal["model", "agent", "user", "session", "tool", "phase", "source"]


def usage(
    by: Annotated[By, typer.Option(help="What to group by. `source` splits input tokens by their origin.")] = "model",
    since: SinceOption = None,
    until: UntilOption = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many groups to list.")] = 50,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Report tokens, cost, cache use and latency, costliest first."""
    from ...analysis.period import BEGINNING, END, moment
    from ...analysis.usage import report_usage
    from .. import output

    report = ask(config, data_dir, report_usage, by, moment(since, BEGINNING), moment(until, END), limit)
    if json:
        return output.print_json(report)
    if report["total"]:
        columns = _columns(by, report["total"])
        rows = (
            (output.one_line(group["key"] or "(none)", 48), *(cell(group) for cell in columns.values()))
            for group in (*report["groups"], report["total"] | {"key": "total"})
        )
        output.print_table((by.upper(), *columns), rows, columns)
    else:
        typer.echo(f"No {'tool' if by == 'tool' else 'model'} calls found{' in that period' * bool(since or until)}.")
    if notes := _notes(report):
        typer.echo("\n" + "\n".join(notes))
    return None


def _columns(by: By, total: dict[str, Any]) -> dict[str, Callable[[dict[str, Any]], str]]:
    from ..output import count, duration, money, percent

    def column(name: str, spell: Callable[[Any], str] = count) -> Callable[[dict[str, Any]], str]:
        return lambda group: spell(group[name])

    if by == "source":
        return {
            "INPUT": column("input_tokens"),
            "SHARE": lambda group: percent(group["input_tokens"] / total["input_tokens"]),
            "ESTIMATED": lambda group: percent(group["estimated_tokens"] / group["input_tokens"]),
            "COST": column("cost_usd", money),
        }
    calls = {"CALLS": column("calls"), "FAILED": column("failed_calls")}
    latency = {name.upper(): column(f"{name}_ms", duration) for name in ("p50", "p95", "p99")}
    spending = {
        "INPUT": column("input_tokens"),
        "OUTPUT": column("output_tokens"),
        "CACHED": column("cache_ratio", percent),
        "COST": column("cost_usd", money),
        "SAVED": column("cache_savings_usd", money),
    }
    return calls | latency if by == "tool" else calls | spending | latency


def _notes(report: dict[str, Any]) -> list[str]:
    from ..output import one_line

    notes = []
    if left_out := report["groups_left_out"]:
        notes.append(f"Groups in the total but not listed: {left_out:,}. Raise --limit to see them.")
    if without_usage := report["calls_without_usage"]:
        notes.append(f"Calls with missing token counts, whose cost is unknown: {without_usage:,}.")
    if report["unpriced_models"]:
        notes.append("Calls whose model has no price. To price new ones, add it to `prices` of `accounting`:")
    for entry in report["unpriced_models"]:
        provider = f" ({entry['provider']})" if entry["provider"] else ""
        notes.append(f"  {one_line((entry['model'] or '(no model named)') + provider, 80)}: {entry['calls']:,}")
    return notes
