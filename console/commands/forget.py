from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...pipeline.errors import UserError
from ..options import ConfigOption, DataDirOption, JsonOption
from ..site import enter

if TYPE_CHECKING:
    from ...analysis.forget.subject import Kind
    from ..workspace import Workspace

_TRACES_SHOWN = 10


def forget(
    user: Annotated[str | None, typer.Option(metavar="ID", help="Every run of this user.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Every run of this session.")] = None,
    trace: Annotated[str | None, typer.Option(metavar="ID", help="One run: its id, or the first digits.")] = None,
    value: Annotated[str | None, typer.Option(help="Every run that holds this email, phone or the like.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be removed.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Remove a user, session, trace or value from the stores and the spool, for good."""
    from ..output import print_json

    options: dict[Kind, str | None] = {"user": user, "session": session, "trace": trace, "value": value}
    given: list[tuple[Kind, str]] = [(kind, text) for kind, text in options.items() if text is not None]
    if len(given) != 1:
        raise UserError("Give exactly one of --user, --session, --trace and --value.")

    def run(for_real: bool) -> dict[str, Any]:
        # Entered anew each time, so that the data folder is not held while a person thinks.
        with enter(config, data_dir) as site:
            return site.call(forget_in, *given[0], for_real)

    if not yes and not dry_run:
        typer.echo(_in_words(run(for_real=False)), err=True)
        typer.confirm("Erase it, and bar it from coming back? This cannot be undone.", abort=True, err=True)
    report = run(for_real=not dry_run)
    print_json(report) if json else typer.echo(_in_words(report))


def forget_in(workspace: "Workspace", kind: "Kind", text: str, for_real: bool) -> dict[str, Any]:
    import msgspec

    from ...analysis.forget import eraser
    from ..workspace import read

    try:
        return msgspec.to_builtins(read(workspace, eraser.forget, workspace.running_engine, kind, text, for_real))
    except UserError as error:
        if eraser.is_unfinished(workspace.data_dir):
            raise UserError(f"{error}\nAn erasure is unfinished. The next `spanmill forget` finishes it.") from None
        raise


def _in_words(report: dict[str, Any]) -> str:
    from ..output import plural

    traces = report["traces"]
    if report["rows"]:
        verb = "Removed" if report["erased"] else "To be removed"
        logs = f", and {plural(report['logs'], 'log')} outside any trace" * bool(report["logs"])
        lines = [f"{verb}: {plural(len(traces), 'trace')}{logs}."]
        lines += [f"  {trace_id}" for trace_id in traces[:_TRACES_SHOWN]]
        lines += [f"  and {len(traces) - _TRACES_SHOWN:,} more (--json lists all)"] * (len(traces) > _TRACES_SHOWN)
        lines += ["Rows:", *(f"{count:>11,}  {place}" for place, count in report["rows"].items())]
    else:
        lines = ["Nothing of it was found in the stores or the spool."]
    if report["erased"]:
        lines.append("Tombstones keep it from being stored again.")
    return "\n".join([*lines, "Out of reach:", *(f"  {place}" for place in report["out_of_reach"])])
