"""Serves a recording to the user's agent: one that is started here, or whichever calls until interrupted."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import msgspec
import typer

from ..analysis.replay.player import Departure
from ..analysis.replay.recording import Recording
from ..analysis.replay.session import TOOLS_VARIABLE, Session
from ..analysis.replay.upstream import Upstream
from ..pipeline.errors import UserError
from .options import CHECK_FAILED
from .output import one_line, print_json
from .replay_text import print_rerun

_GRACE = 5


def rerun(
    recording: Recording,
    mode: str,
    upstream: Upstream | None,
    command: list[str] | None,
    port: int,
    keep_going: bool,
    json: bool,
) -> int:
    """The exit status: that of a departure, or else the command's."""

    def announce(departure: Departure) -> None:
        typer.echo(f"Departure: {one_line(departure.summary, 300)}", err=True)

    serves_tools, status = mode in ("full_mock", "mock_tools"), None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Session(recording, serves_tools, upstream, port, keep_going, not command, announce) as session:
        with contextlib.suppress(KeyboardInterrupt):
            tools = f"unless it asks {TOOLS_VARIABLE} for the recorded results" if serves_tools else "in this mode"
            typer.echo(f"Replaying {recording.transcript.trace_id} ({mode}) on {session.url}", err=True)
            typer.echo(f"The agent runs its real tools {tools}.", err=True)
            if command:
                status = _run(command, session.environment(os.environ), json)
            else:
                exports = "".join(f"  export {name}={value}\n" for name, value in session.variables.items())
                typer.echo(f"Start it with these, and press Ctrl-C here when it is done.\n{exports}", err=True)
                threading.Event().wait()
        report = session.finish()
    if json:
        print_json(msgspec.structs.asdict(report) | {"mode": mode, "command_status": status})
    else:
        print_rerun(report, status)
    return CHECK_FAILED if report.departure else status or 0


def _run(command: list[str], environment: dict[str, str], json: bool) -> int:
    try:
        # Beside JSON, the agent's output goes to standard error.
        agent = subprocess.Popen(command, env=environment, stdout=sys.stderr if json else None)
    except OSError as error:
        raise UserError(f"Cannot run {command[0]}: {error.strerror}.") from None
    try:
        status = agent.wait()
    except KeyboardInterrupt:
        agent.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            agent.wait(_GRACE)
        agent.kill()
        status = agent.wait()
    return status if status >= 0 else 128 - status
