"""The sidecar's life, from start to SIGTERM."""

import signal
from pathlib import Path

import structlog

from ..pipeline.config.load import Config, load_config
from ..pipeline.errors import UserError
from .agent_series import AgentSeries
from .duties import Duties
from .logs import configure_logs
from .ports import Ports
from .signals import queue_signals
from .site import enter
from .tuning import tune_collector
from .workspace import Workspace

log = structlog.get_logger()

_PATIENCE_WITH_A_FAILING_STORE = 3


def run_daemon(config: str | None, data_dir: Path | None) -> None:
    signals = queue_signals(signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    configure_logs()
    with enter(config, data_dir, serve=True) as workspace:
        if not isinstance(workspace, Workspace):
            raise UserError("Spanmill is already running on this data folder. Stop it, or pass another --data-dir.")
        configure_logs(**dict(workspace.config.service.telemetry.logs))
        workspace.is_daemon, workspace.series = True, AgentSeries()
        engine = workspace.engine
        engine.listen()
        ports = Ports(workspace)
        _log_notes(workspace.config)
        tune_collector()
        log.info("ready", endpoints=engine.shared["endpoints"], data_dir=str(workspace.data_dir))
        (duties := Duties(workspace)).follow_config()
        while signals.get() == signal.SIGHUP:
            _reload(workspace, ports)
            duties.follow_config()
        log.info("stopping; storing what is pending")
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # The spool makes it safe not to wait.
        duties.stop()
        ports.stop()
        engine.stop_receiving()
        try:
            engine.flush(_PATIENCE_WITH_A_FAILING_STORE)
        except UserError as error:
            log.warning(str(error))


def _reload(workspace: Workspace, ports: Ports) -> None:
    try:
        config = load_config(workspace.config_path)
        with ports.moving_to(config):  # These go first, because moving them back costs nothing.
            workspace.reload(config)
    except Exception as error:
        workspace.reload_error = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        log.error("the config was not reloaded; the old one still runs", error=workspace.reload_error)
        return
    workspace.reload_error = None
    configure_logs(**dict(config.service.telemetry.logs))
    _log_notes(config)
    log.info("reloaded", endpoints=workspace.engine.shared["endpoints"])


def _log_notes(config: Config) -> None:
    for note in config.notes:
        log.warning(note)
