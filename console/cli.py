"""The `spanmill` command."""

import importlib
import os
import sys

import typer

from ..pipeline.errors import UserError
from .tuning import prepare_libraries, restart_without_thread_caches

COMMANDS = (
    "run",
    "demo",
    "validate",
    "ingest",
    "traces",
    "show",
    "explain",
    "diff",
    "replay",
    "usage",
    "slo",
    "coverage",
    "ui",
    "sql",
    "status",
    "tap",
    "set_aside",
    "forget",
    "rotate_key",
)
"""Each is a module in `commands` with a function, or a group, of the same name."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="An OpenTelemetry sidecar for AI agents: what a run cost, where it went wrong, and why.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        command = getattr(importlib.import_module(f".commands.{name}", __package__), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name.replace("_", "-"))
        else:
            app.command(name.replace("_", "-"), short_help=command.__doc__.partition("\n")[0])(command)
    return app


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        restart_without_thread_caches()
    os.umask(0o077)
    prepare_libraries()
    try:
        build_app()(prog_name="spanmill")
    except UserError as error:
        typer.echo(str(error), err=True)
        sys.exit(1)
