"""Starts a sidecar, plays the example agent against it, and shows what it made of a failed run."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs
import typer

from ...analysis.trace_document import trace_document
from ...pipeline.errors import UserError
from .. import workspace
from ..control import Remote
from ..site import SHIPPED, config_path, data_path
from ..trace_tree import print_trace
from .agent import play_a_day

_YOUR_OWN_AGENT = """
The email, card and user id above are keyed tokens: the real values never reached the disk.

To see your own agent, start the sidecar, and point the agent's OpenTelemetry exporter at it:

    {spanmill} run
    export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318    # or port 4317, with the protocol grpc
    export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
    {spanmill} traces

To look further into the demo's runs:

    {spanmill} explain {trace_id} --data-dir {folder}
    {spanmill} usage --by model --data-dir {folder}"""


def give_tour(config: str | None, data_dir: Path | None) -> None:
    folder = data_path(data_dir or platformdirs.user_cache_path("spanmill") / "demo")
    _require_unused(folder)
    if not data_dir:
        shutil.rmtree(folder)
    typer.echo("Starting the sidecar…", err=True)
    with _sidecar(config_path(config), folder) as (sidecar, endpoints):
        if "otlp http" not in endpoints:
            raise UserError("The demo needs a config whose `otlp` receiver serves HTTP.")
        typer.echo("Running the example agent…\n", err=True)
        trace_id = play_a_day(f"http://{endpoints['otlp http']}/v1/traces")
        sidecar.call(workspace.flush)
        print_trace(sidecar.call(workspace.read, trace_document, trace_id))
        command = "spanmill" if shutil.which("spanmill") == sys.argv[0] else shlex.quote(os.path.relpath(sys.argv[0]))
        quoted = shlex.quote(str(folder))
        typer.echo(_YOUR_OWN_AGENT.format(spanmill=command, trace_id=trace_id[:8], folder=quoted))
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            typer.echo(f"    {command} ui --data-dir {quoted}")
            return
        typer.echo(f"\nThe pages are at http://{endpoints['admin']}/ until you press Enter.")
        with contextlib.suppress(KeyboardInterrupt, EOFError):
            input()


def _require_unused(folder: Path) -> None:
    """Or the made-up runs would go to the sidecar that is running there, and on to its stores."""
    try:
        workspace.Workspace(config_path(None), folder).close()
    except workspace.Locked:
        raise UserError(f"Another Spanmill is using {folder}. Stop it, or pass another --data-dir.") from None


@contextlib.contextmanager
def _sidecar(config: Path, folder: Path) -> Iterator[tuple[Remote, dict[str, Any]]]:
    """On free ports, and deaf to settings that would point the made-up runs at real stores."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if config != SHIPPED / "default.yaml" or not name.startswith("SPANMILL_")
    }
    environment |= {f"SPANMILL_{name}_ENDPOINT": "127.0.0.1:0" for name in ("GRPC", "HTTP", "ADMIN")}
    command = [sys.executable, "-m", "spanmill.console", "run", "--config", config, "--data-dir", folder]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, env=environment, stderr=log) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(FileNotFoundError, ConnectionError, UserError):
                    remote = Remote(folder)
                    if "admin" in (endpoints := remote.call(workspace.status)["endpoints"]):
                        break
                    remote.close()
                time.sleep(0.05)
            else:
                log.seek(0)
                raise UserError(log.read().strip())
            with contextlib.closing(remote):
                yield remote, endpoints
        finally:
            process.terminate()
