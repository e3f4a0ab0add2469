"""A data folder, in the one process that owns it."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from ..pipeline.errors import UserError
from ..pipeline.files import make_folder, open_private

if TYPE_CHECKING:
    from ..analysis.store import Store
    from ..pipeline.config.load import Config
    from ..pipeline.engine import Engine
    from .agent_series import AgentSeries

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_LONGEST_QUESTION = 60
_TEMPORARY = "spanmill-tmp"
"""It is emptied at each start, so its name is one that no folder of the user's has."""


class Locked(Exception):
    """Another process owns the data folder."""


class Workspace:
    """The spool and the embedded store allow one process. Each part starts when it is first needed."""

    def __init__(self, config_path: Path, data_dir: Path) -> None:
        self.config_path, self.data_dir = config_path, data_dir
        self.is_daemon = False
        self.reload_error: str | None = None
        self.pages_url: str | None = None
        self.series: AgentSeries | None = None
        """Set before the engine starts, it counts what is released."""
        try:
            make_folder(data_dir).chmod(0o700)
            self._lock_file = open_private(data_dir / "lock", os.O_RDWR | os.O_CREAT)
        except OSError as error:
            raise UserError(
                f"Cannot use {data_dir} as the data folder: {error.strerror}. Pass another --data-dir."
            ) from error
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock_file)
            raise Locked from None
        # The embedded engine's driver passes inserts through temporary files, which a crash would leave behind.
        shutil.rmtree(data_dir / _TEMPORARY, ignore_errors=True)
        self._former_tempdir, tempfile.tempdir = tempfile.tempdir, str(make_folder(data_dir / _TEMPORARY))
        self._starting = threading.RLock()
        self._config: Config | None = None
        self._engine: Engine | None = None
        self._store: Store | None = None

    @property
    def config(self) -> Config:
        from ..pipeline.config.load import load_config

        with self._starting:
            self._config = self._config or load_config(self.config_path)
            return self._config

    @property
    def engine(self) -> Engine:
        from ..pipeline.engine import Engine

        with self._starting:
            observers = [self.series.observe] if self.series else []
            self._engine = self._engine or Engine(self.config, self.data_dir, observers=observers)
            return self._engine

    @property
    def running_engine(self) -> Engine | None:
        return self._engine

    @property
    def store(self) -> Store:
        from ..analysis.store import Store

        with self._starting:
            self._store = self._store or Store(self.config, self.data_dir)
            return self._store

    def reload(self, config: Config) -> None:
        """Change to `config`, or raise and go on as before."""
        self.engine.reload(config)
        with self._starting:
            self._config, former, self._store = config, self._store, None
        if former:
            # A question that is being answered from it gets time to finish.
            closing = threading.Timer(_LONGEST_QUESTION, former.close)
            closing.daemon = True
            closing.start()

    def call(
        self,
        function: Callable[Concatenate[Workspace, Arguments], Result],
        *args: Arguments.args,
        **kw: Arguments.kwargs,
    ) -> Result:
        return function(self, *args, **kw)

    def close(self) -> None:
        if self._engine:
            self._engine.stop()
        if self._store:
            self._store.close()
        tempfile.tempdir = self._former_tempdir
        os.close(self._lock_file)


def read(workspace: Workspace, function: Callable[..., Any], *args: Any, **kw: Any) -> Any:
    """Ask the store a question, and word a store's being down for the person who asked."""
    from clickhouse_connect.driver.exceptions import OperationalError

    try:
        return function(workspace.store, *args, **kw)
    except OperationalError as error:
        raise UserError(f"ClickHouse cannot be reached: {error}") from None
    except Exception as error:
        if type(error).__module__ == "pymongo.errors":
            raise UserError(f"MongoDB cannot be read: {str(error).partition(' (configured')[0]}") from None
        raise


def flush(workspace: Workspace) -> None:
    workspace.engine.flush()


def require_daemon(workspace: Workspace) -> None:
    if not workspace.is_daemon:
        raise UserError(f"Spanmill is not running on {workspace.data_dir}. Start it with `spanmill run`.")


def status(workspace: Workspace) -> dict[str, Any]:
    require_daemon(workspace)
    return workspace.engine.status() | {"reload_error": workspace.reload_error}
