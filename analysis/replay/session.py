"""One rerun of the real agent against the recording."""

from collections.abc import Callable, Mapping
from typing import Self

import msgspec

from ...pipeline.http_server import HttpServer
from ..chat_client import KEY_VARIABLES
from .live import LiveReader
from .player import Departure, Player
from .recording import Recording, require_replayable
from .server import ReplayService
from .upstream import Upstream

TOOLS_VARIABLE = "SPANMILL_REPLAY_TOOLS_URL"


class Rerun(msgspec.Struct):
    trace_id: str
    model_calls: int
    matched_calls: int
    """Those that the agent made as recorded."""
    tool_calls: int
    served_tools: int
    departure: Departure | None
    """The first."""
    departures: int
    final_answer: str | None
    """The last that the agent was given, redacted."""
    same_final_answer: bool
    notes: list[str]


class Session:
    """Listens from when it is made until it is finished."""

    def __init__(
        self,
        recording: Recording,
        serves_tools: bool = True,
        upstream: Upstream | None = None,
        port: int = 0,
        keep_going: bool = False,
        repeats: bool = False,
        on_departure: Callable[[Departure], None] = lambda _: None,
    ) -> None:
        self._run, self._serves_tools, self._is_live = recording.transcript, serves_tools, upstream is not None
        self._state = require_replayable(self._run, whole=not keep_going)
        if upstream:
            upstream.client("openai")  # A wrong endpoint or key shows now, and not in the agent.
        self._player = Player(self._run, keep_going or self._is_live, on_departure)
        self._service = ReplayService(self._player, LiveReader(recording), upstream, serves_tools, repeats)
        self._server = HttpServer(self._service.app, f"127.0.0.1:{port}")
        self.url = f"http://{self._server.endpoint}"

    @property
    def variables(self) -> dict[str, str]:
        """What points an agent here. Its keys are replaced, so that a client that goes elsewhere gets nowhere."""
        urls = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_BASE": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
        }
        tools = {TOOLS_VARIABLE: f"{self.url}/tools"} if self._serves_tools else {}
        return urls | tools | dict.fromkeys(KEY_VARIABLES.values(), "replay")

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """For the agent's process."""
        # Recorded answers carry their token counts, and telemetry about them would be counted as cost again.
        defaults = {} if self._is_live else {"OTEL_SDK_DISABLED": "true"}
        unproxied = ",".join(filter(None, (inherited.get("no_proxy") or inherited.get("NO_PROXY"), "127.0.0.1")))
        kept = {name: value for name, value in inherited.items() if name != TOOLS_VARIABLE}
        return defaults | kept | self.variables | {"no_proxy": unproxied, "NO_PROXY": unproxied}

    def finish(self) -> Rerun:
        self._server.stop()
        run, player, answer = self._run, self._player, self._service.last_answer
        notes = self._state.notes
        if not (answer or player.departures or player.matched_calls):
            notes.append("No request arrived. Does the agent take its base URL from the environment?")
        player.finish()
        tool_calls = sum(step.kind == "tool" for step in run.steps)
        if self._serves_tools and tool_calls and answer and not player.served_tools:
            notes.append(f"The agent did not ask {TOOLS_VARIABLE} for any result, so its tools were its own.")
        recorded = max((step for step in run.model_calls if step.answer), key=lambda step: step.end, default=None)
        return Rerun(
            trace_id=run.trace_id,
            model_calls=len(run.model_calls),
            matched_calls=player.matched_calls,
            tool_calls=tool_calls,
            served_tools=player.served_tools,
            departure=player.first_departure,
            departures=player.departures,
            final_answer=answer.summary if answer else None,
            same_final_answer=bool(answer and recorded and recorded.answer and answer.action == recorded.answer.action),
            notes=notes,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
