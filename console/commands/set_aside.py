from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ...pipeline.errors import Rejected, UserError
from ..options import ConfigOption, DataDirOption, JsonOption
from ..site import data_path, enter

if TYPE_CHECKING:
    from ...pipeline.spool.set_aside import Parcel, SetAside
    from ..workspace import Workspace

_NOTHING = "Nothing is set aside."

set_aside = typer.Typer(help="Rows that a store refused for good.", no_args_is_help=True)


@set_aside.command("list")
def list_parcels(config: ConfigOption = None, data_dir: DataDirOption = None, json: JsonOption = False) -> None:
    """List what was set aside, and why."""
    from ...pipeline.spool.set_aside import SetAside
    from ..output import count, print_json, print_table, when

    parcels = SetAside(data_path(data_dir)).parcels()
    if json:
        return print_json(parcels)
    if not parcels:
        return typer.echo(_NOTHING)
    rows = (
        (
            p.id,
            when(datetime.fromtimestamp(p.time, UTC)),
            p.exporter,
            count(p.records),
            " ".join(p.trace_ids[:1]) + "…" * (len(p.trace_ids) > 1),
            p.reason,
        )
        for p in parcels
    )
    return print_table(("ID", "TIME (UTC)", "EXPORTER", "RECORDS", "TRACE", "REASON"), rows, ["RECORDS"])


@set_aside.command()
def resend(
    ids: Annotated[list[str] | None, typer.Argument(help="All, if none is given.")] = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Offer rows to their exporter again. Those that it takes are no longer set aside."""
    with enter(config, data_dir) as site:
        outcomes = site.call(resend_parcels, ids or [])
    if not outcomes:
        typer.echo(_NOTHING)
    for id, refusal in outcomes.items():
        typer.echo(f"{id}: {refusal or 'stored'}")
    raise typer.Exit(any(outcomes.values()))


@set_aside.command()
def discard(ids: list[str], config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """Delete rows that were set aside."""
    from ...pipeline.spool.set_aside import SetAside

    folder = SetAside(data_path(data_dir))
    for parcel in _chosen(folder, ids):
        folder.remove(parcel)
        typer.echo(f"{parcel.id}: discarded")


def resend_parcels(workspace: "Workspace", ids: list[str]) -> dict[str, str | None]:
    from ...pipeline.spool.set_aside import SetAside

    folder, outcomes = SetAside(workspace.data_dir, workspace.engine.shared["safeguards"].cipher), {}
    for parcel in _chosen(folder, ids):
        if not (exporter := workspace.engine.stages["exporters"].get(parcel.exporter)):
            outcomes[parcel.id] = f"this config has no exporter {parcel.exporter}"
            continue
        try:
            exporter.export(folder.load(parcel))
        except Exception as error:
            outcomes[parcel.id] = f"{'refused again' if isinstance(error, Rejected) else 'failed'}: {error}"
        else:
            folder.remove(parcel)
            outcomes[parcel.id] = None
    return outcomes


def _chosen(folder: "SetAside", ids: list[str]) -> list["Parcel"]:
    parcels = {parcel.id: parcel for parcel in folder.parcels()}
    if unknown := set(ids) - parcels.keys():
        raise UserError(f"Nothing is set aside as {min(unknown)}. See `spanmill set-aside list`.")
    return [parcels[id] for id in dict.fromkeys(ids) or parcels]
