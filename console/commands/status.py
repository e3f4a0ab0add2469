from typing import Any

import typer

from .. import workspace
from ..options import ConfigOption, DataDirOption, JsonOption
from ..site import enter

_FLOW = ("received", "recovered", "rescued", "refused", "filtered", "duplicate", "damaged", "sampled_out", "open")
_OF_A_RECEIVER = {"ok": "REQUESTS", "retry": "PUSHED BACK", "bad": "BAD", "accepted": "RECORDS", "refused": "REFUSED"}
_OF_A_PROCESSOR = {"records_in": "IN", "records_out": "OUT", "failures": "FAILED ON"}
_OF_AN_EXPORTER = {"stored": "STORED", "pending": "PENDING", "set_aside": "SET ASIDE"}
_RARE_OF_AN_EXPORTER = {"damaged": "DAMAGED", "not_owed": "NOT OWED"}


def status(config: ConfigOption = None, data_dir: DataDirOption = None, json: JsonOption = False) -> None:
    """Show the running sidecar's flow, backlog and last errors."""
    from ..output import print_json

    with enter(config, data_dir) as site:
        state = site.call(workspace.status)
    if json:
        return print_json(state)
    typer.echo(f"Running with {state['config']}")
    typer.echo("Listening: " + ", ".join(f"{name} on {endpoint}" for name, endpoint in state["endpoints"].items()))
    if state["reload_error"]:
        typer.echo(f"The last reload failed, so the file is not what runs:\n{state['reload_error']}")
    _print_components("RECEIVER", state["receivers"], _OF_A_RECEIVER)
    _print_components("PROCESSOR", state["processors"], _OF_A_PROCESSOR)
    for id, lane in state["pipelines"].items():
        _print_pipeline(id, lane)
    for id, records in state["refused_by_backend"].items():
        if records:
            typer.echo(f"\nThe backend of {id} left out {records:,} records of requests that it took.")
    return None


def _print_pipeline(id: str, lane: dict[str, Any]) -> None:
    typer.echo(f"\nPipeline {id}: {lane['open_traces']:,} open traces, {lane['spool_bytes'] / 2**20:,.1f} MiB spooled")
    flow = (f"{lane[name]:,} {name.replace('_', ' ')}" for name in _FLOW if lane[name] or name == "received")
    typer.echo(f"  {', '.join(flow)}")
    for label, problem in (("Pushing back", lane["pushing_back"]), ("Last error", lane["last_error"])):
        if problem:
            typer.echo(f"  {label}: {problem}")
    exporters = lane["exporters"]
    rare = {key: name for key, name in _RARE_OF_AN_EXPORTER.items() if any(each[key] for each in exporters.values())}
    _print_components("EXPORTER", exporters, _OF_AN_EXPORTER | rare)


def _print_components(role: str, components: dict[str, dict[str, Any]], headings: dict[str, str]) -> None:
    from ..output import count, print_table

    rows = [
        (
            id,
            *(count(each[key]) for key in headings),
            "failing: " * each.get("failing", 0) + (each.get("last_error") or ""),
        )
        for id, each in components.items()
    ]
    if rows:
        typer.echo()
        print_table((role, *headings.values(), "LAST ERROR" * any(row[-1] for row in rows)), rows, headings.values())
