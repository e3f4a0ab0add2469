from typing import Annotated

import typer

from ..options import ConfigOption, DataDirOption, JsonOption, SinceOption, UntilOption
from ..site import ask


def traces(
    since: SinceOption = None,
    until: UntilOption = None,
    errors: Annotated[bool, typer.Option("--errors", help="Only runs in which something failed.")] = False,
    agent: Annotated[str | None, typer.Option(help="Only this agent's runs.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this session's runs.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's runs, by plain id or token.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many to list.")] = 20,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """List runs, newest first."""
    from rich.text import Text

    from ...analysis.period import BEGINNING, END, moment
    from ...analysis.runs import list_runs
    from .. import output

    period = moment(since, BEGINNING), moment(until, END)
    runs = ask(config, data_dir, list_runs, *period, errors, limit, agent_name=agent, session_id=session, user_id=user)
    if json:
        return output.print_json(runs)
    if not runs:
        return typer.echo(
            "No runs found. Send OTLP to a running Spanmill, or load saved requests with `spanmill ingest`."
        )
    numeric = ("TOOK", "SPANS", "CALLS", "TOKENS", "COST")
    rows = (
        (
            run["trace_id"],
            output.when(run["start_time"]),
            output.one_line(run["agent_name"] or run["name"] or "", 28),
            output.duration(run["duration_ms"]),
            output.count(run["span_count"]),
            output.count(run["model_calls"] + run["tool_calls"]),
            output.count(run["input_tokens"] and run["input_tokens"] + (run["output_tokens"] or 0)),
            output.money(run["cost_usd"]),
            Text.assemble(("error " * run["has_error"], "red"), ("sampled out" * (not run["kept"]), "dim")),
        )
        for run in runs
    )
    return output.print_table(("TRACE", "STARTED (UTC)", "NAME", *numeric, ""), rows, numeric)
