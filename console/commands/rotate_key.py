from typing import Annotated

import typer

from ...pipeline.errors import UserError
from ..options import ConfigOption, DataDirOption, JsonOption
from ..site import enter


def rotate_key(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Change the PII key to SPANMILL_PII_KEY, or else to a fresh one. Stop Spanmill first."""
    from ...analysis.rotation import Rotation, rotate_pii_key
    from ..output import print_json
    from ..workspace import Workspace, read

    if not yes:
        typer.confirm("Tokens made from now on will not match the stored ones. Rotate the key?", abort=True, err=True)
    with enter(config, data_dir) as site:
        if not isinstance(site, Workspace):
            raise UserError("Spanmill is running on this data folder. Stop it, rotate the key, and start it again.")

        def rotate(*_: object) -> Rotation:
            return rotate_pii_key(site.config, site.data_dir)

        # A sidecar that only forwards has no store whose being down `read` would put into words.
        rotation = read(site, rotate) if site.config.first("exporters", "clickhouse") else rotate()
    if json:
        print_json({"fingerprint": rotation.fingerprint, "changed": rotation.changed})
    elif rotation.changed:
        typer.echo(f"The PII key's fingerprint is now {rotation.fingerprint}.")
        typer.echo("Give each other sidecar of these stores the same key, and run this command there too.")
    else:
        typer.echo(f"The key stays as it is ({rotation.fingerprint}): set SPANMILL_PII_KEY to the new one first.")
    if path := rotation.missing_key_file:
        typer.echo(f"Save the former key as {path}, or `--user` and `forget` cannot find older runs.", err=True)
