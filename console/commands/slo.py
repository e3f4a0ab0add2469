from typing import Annotated, Any

import typer

from ...pipeline.errors import UserError
from ..options import ConfigOption, DataDirOption, JsonOption
from ..site import ask

_BREACHED, _NO_DATA = 1, 3


def slo(
    at: Annotated[str | None, typer.Option(help="End the windows here: an age such as 2h, or a time in UTC.")] = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Check the config's SLOs. Exits with 1 on a breach or a fast burn, and else with 3 if one has no data."""
    from datetime import UTC, datetime

    from ...analysis.period import moment
    from ...analysis.slo import slo_states
    from .. import output

    states = ask(config, data_dir, slo_states, moment(at, datetime.now(UTC)))
    if not states:
        raise UserError("The config in use has no objectives. Add a `slos:` section, as docs/slos.md shows.")
    verdicts = [_verdict(state) for state in states]
    if json:
        output.print_json(states)
    else:
        _print(states, verdicts)
    if {"BREACHED", "BURNING"} & set(verdicts):
        raise typer.Exit(_BREACHED)
    if "NO DATA" in verdicts:
        raise typer.Exit(_NO_DATA)


def _verdict(state: dict[str, Any]) -> str:
    if state["burning"] and state["status"] != "breached":
        return "BURNING"
    return {"ok": "ok", "breached": "BREACHED", "no_data": "NO DATA"}[state["status"]]


def _print(states: list[dict[str, Any]], verdicts: list[str]) -> None:
    from ..output import UNKNOWN, count, print_table, printable

    rows, details = [], []
    for state, verdict in zip(states, verdicts, strict=True):
        name = " ".join([state["name"], *(f"{key}={value}" for key, value in state["filters"].items())])
        is_condition = state["axis"] == "cross_axis"
        lines = [state["summary"]] * bool(is_condition or state["unpriced"] or state["error"] or verdict == "BREACHED")
        lines += [state["burn_summary"]] * bool(state["burning"])
        lines += [f"Example: spanmill explain {trace_id}" for trace_id in state["examples"]]
        lines += [f"Runbook: {state['runbook']}"] * bool(state["runbook"] and state["examples"])
        if lines:
            details.append("\n  ".join([f"{verdict}: {name}", *lines]))
        if not is_condition:
            burn = UNKNOWN if state["burn_rate"] is None else f"{state['burn_rate']:.1f}x"
            figures = (state["value_text"], state["target"], state["window_text"], count(state["events"]), burn)
            rows.append((verdict, state["axis"], name, *figures))
    if rows:
        headings = ("STATUS", "AXIS", "SLO", "VALUE", "TARGET", "WINDOW", "EVENTS", "BURN")
        print_table(headings, rows, ("VALUE", "WINDOW", "EVENTS", "BURN"))
    for detail in details:
        typer.echo("\n" + printable(detail))
