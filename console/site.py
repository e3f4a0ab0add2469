"""What every command starts with: its config, its data folder, and a way in whether or not the daemon runs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

import typer

from ..pipeline.errors import UserError

if TYPE_CHECKING:
    from ..analysis.store import Store
    from .workspace import Workspace

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


SHIPPED = Path(__file__).parents[1] / "config"
_LOCK_PATIENCE = 60


class Site(Protocol):
    def call(
        self,
        function: Callable[Concatenate[Workspace, Arguments], Result],
        *args: Arguments.args,
        **kw: Arguments.kwargs,
    ) -> Result:
        """Run a module-level function where the data folder is owned. Arguments and result must be plain data.

        A generator's items arrive as they are made.
        """
        ...


def config_path(config: str | None) -> Path:
    shipped = {path.stem: path for path in SHIPPED.glob("*.yaml")}
    path = Path(config or shipped["default"]).expanduser()
    if path.exists() and not path.is_dir():
        return path.absolute()
    if config not in shipped:
        raise UserError(f"There is no config file {config}. The shipped configs are {', '.join(sorted(shipped))}.")
    return shipped[config]


def data_path(data_dir: Path | None) -> Path:
    import platformdirs

    return (data_dir or platformdirs.user_data_path("spanmill")).expanduser().absolute()


@contextlib.contextmanager
def enter(config: str | None, data_dir: Path | None, serve: bool = False) -> Iterator[Site]:
    """Go through the process that owns the data folder, or else become it. `serve` lets others through this one."""
    from .control import Remote, serving
    from .workspace import Locked, Workspace

    path, folder, deadline = config_path(config), data_path(data_dir), time.monotonic() + _LOCK_PATIENCE
    with contextlib.ExitStack() as stack:
        while True:
            with contextlib.suppress(Locked):
                site = stack.enter_context(contextlib.closing(Workspace(path, folder)))
                if serve:
                    stack.enter_context(serving(site))
                break
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                site = stack.enter_context(contextlib.closing(Remote(folder)))
                if config and not serve and (running := site.call(_config_in_use)) != path:
                    typer.echo(
                        f"Spanmill is running on this data folder with {running}, so that config applies.", err=True
                    )
                break
            if time.monotonic() > deadline:
                raise UserError(f"Another Spanmill command is using {folder}. Wait for it, or pass another --data-dir.")
            time.sleep(0.1)
        yield site


def ask(
    config: str | None,
    data_dir: Path | None,
    function: Callable[Concatenate[Store, Arguments], Result],
    *args: Arguments.args,
    **kw: Arguments.kwargs,
) -> Result:
    """Put one question to the store."""
    from .workspace import read

    with enter(config, data_dir) as site:
        return site.call(read, function, *args, **kw)


def _config_in_use(workspace: Workspace) -> Path:
    return workspace.config_path
