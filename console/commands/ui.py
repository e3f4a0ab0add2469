import signal
from typing import Annotated

import typer

from ...pipeline.errors import UserError
from ..options import ConfigOption, DataDirOption
from ..signals import queue_signals
from ..site import enter


def ui(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Instead of the admin port. 0: any.")] = None,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Serve the pages and the API over a store, or say where the running sidecar does."""
    from ..admin import address_of_pages, serve_admin
    from ..logs import configure_logs
    from ..workspace import Workspace, read

    with enter(config, data_dir, serve=True) as site:
        if not isinstance(site, Workspace):
            if not (address := site.call(address_of_pages)):
                raise UserError("Another Spanmill command is using this data folder. Try again in a moment.")
            return typer.echo(f"Spanmill is running, and its pages are at {address}")
        signals = queue_signals(signal.SIGTERM, signal.SIGINT)
        configure_logs()
        read(site, lambda store: store.clickhouse)  # A store that is down is said now, not on the first page.
        admin = site.config.service.admin
        endpoint = admin.endpoint if port is None else f"{admin.endpoint.rpartition(':')[0]}:{port}"
        try:
            server = serve_admin(site, endpoint, admin.tls and admin.tls.ssl_context())
        except UserError as error:
            raise UserError(str(error).replace("set another `endpoint`", "pass --port")) from None
        typer.echo(f"The pages are at {site.pages_url} until you press Ctrl-C.")
        signals.get()
        server.stop()
        if engine := site.running_engine:  # It was started for feedback.
            engine.flush()
        return None
