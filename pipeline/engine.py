"""Runs a config's pipelines, and swaps them for another config's."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from .batch import Signal
from .components import Receipt, Request, Submit
from .config.declared import Role, type_of
from .config.load import Config
from .counters import Counters
from .errors import BadRequest, Busy, UserError
from .intake import Intake
from .lane import Lane, ReleaseObserver
from .parts import Parts
from .stage import Stage
from .wiring import lane_members, open_lanes

log = structlog.get_logger()

_EXPORT_STOP_TIMEOUT = 5.0
_PATIENCE_WITH_A_LEAVING_EXPORTER = 2.0


class Engine:
    """The caller must hold the data folder's lock. A reload replaces `config`, `shared`, `stages` and `lanes`."""

    def __init__(
        self,
        config: Config,
        data_dir: Path,
        counters: Counters | None = None,
        observers: Sequence[ReleaseObserver] = (),
    ) -> None:
        self.data_dir, self.counters, self._observers = data_dir, counters or Counters(), observers
        self.intake = Intake(self.counters)
        self.lanes: dict[str, Lane] = {}
        self._last_refusals: dict[str, str] = {}
        self._admitting = threading.RLock()
        """Requests wait for this while the pipelines are swapped."""
        self._keeping_lanes = threading.Lock()
        """A reload and a flush wait for each other."""
        parts = Parts(config, data_dir, self.counters)
        try:
            self._run(parts)
        except BaseException:
            parts.close()
            raise

    @property
    def config(self) -> Config:
        return self._parts.config

    @property
    def shared(self) -> dict[str, Any]:
        return self._parts.shared

    @property
    def stages(self) -> dict[Role, dict[str, Stage]]:
        return self._parts.stages

    def listen(self) -> None:
        self._parts.start_receivers(self._submit_for)

    def submit(self, request: Request, receiver: str | None = None) -> Future[Receipt]:
        """Without a `receiver`, as if it came to the first OTLP receiver."""
        with self._admitting:
            receiver = receiver or min(self.config.components["receivers"], key=lambda id: type_of(id) != "otlp")
            if routes := self._routes.get((receiver, request.signal)):
                answer = self.intake.submit(routes, request)
            else:
                answer = self._without_a_pipeline(request.signal, receiver)
        answer.add_done_callback(partial(self._count, receiver))
        return answer

    def flush(self, patience: float = 10) -> None:
        """Return once all that was acknowledged is stored. Raises `UserError` if an exporter fails or hangs."""
        troubles = []
        with self._keeping_lanes:
            for lane in self.lanes.values():
                try:
                    lane.flush(patience)
                except UserError as error:
                    troubles.append(str(error))
        if troubles:
            raise UserError("\n".join(dict.fromkeys(troubles)))

    def reload(self, config: Config) -> None:
        """Change to `config`, or raise and go on as before. What is in the spools stays there for the new pipelines."""
        with self._keeping_lanes:
            old, new = self._parts, Parts(config, self.data_dir, self.counters, self._parts)
            try:
                old.stop_receivers(sparing=new)
                with self._admitting:
                    new.start_receivers(self._submit_for)
                    self._swap(old, new)
            except Exception:
                new.stop_receivers(sparing=old)
                new.close(sparing=old)
                try:
                    self.listen()
                except UserError as error:
                    raise SystemExit(f"Neither the new config nor the old one can run. {error}") from None
                raise
            old.close(sparing=new)

    def stop_receiving(self) -> None:
        self._parts.stop_receivers()
        self.intake.stop()

    def stop(self) -> None:
        """What is pending stays in the spool; `flush` first to store it."""
        self.stop_receiving()
        for lane in self.lanes.values():
            lane.stop(_EXPORT_STOP_TIMEOUT)
        self._parts.close()

    def status(self) -> dict[str, Any]:
        total, components = self.counters.total, self.config.components
        return {
            "config": str(self.config.path),
            "endpoints": dict(self.shared["endpoints"]),
            "receivers": {
                id: {
                    **{name: total("receiver_requests", receiver=id, outcome=name) for name in ("ok", "retry", "bad")},
                    **{name: total("receiver_records", receiver=id, outcome=name) for name in ("accepted", "refused")},
                    "last_error": self._last_refusals.get(id),
                }
                for id in components["receivers"]
            },
            "processors": {
                id: {
                    name: total(f"processor_{name}", component=id) for name in ("records_in", "records_out", "failures")
                }
                for id in components["processors"]
            },
            "pipelines": {id: lane.status() for id, lane in self.lanes.items()},
            "refused_by_backend": {
                id: total("records_refused_by_backend", exporter=id) for id in components["exporters"]
            },
        }

    def _submit_for(self, receiver: str) -> Submit:
        return partial(self.submit, receiver=receiver)

    def _without_a_pipeline(self, signal: Signal, receiver: str) -> Future[Receipt]:
        answer: Future[Receipt] = Future()
        if signal == Signal.metrics:
            # An SDK with one endpoint sends its metrics too, and should see no errors for that.
            self.counters.add("requests", signal="metrics", outcome="discarded")
            answer.set_result(Receipt(0, {}))
        else:
            answer.set_exception(BadRequest(f"no pipeline takes {signal.name} from the receiver {receiver}"))
        return answer

    def _count(self, receiver: str, answer: Future[Receipt]) -> None:
        add = partial(self.counters.add, receiver=receiver)
        if error := answer.exception():
            self._last_refusals[receiver] = str(error)
            return add("receiver_requests", outcome="retry" if isinstance(error, Busy) else "bad")
        accepted, refused = answer.result()
        if refused:
            self._last_refusals[receiver] = "; ".join(refused)
        add("receiver_records", accepted, outcome="accepted")
        add("receiver_records", sum(refused.values()), outcome="refused")
        return add("receiver_requests", outcome="ok")

    def _swap(self, old: Parts, new: Parts) -> None:
        self.intake.stop()  # It first serves the requests that are waiting.
        staying = lane_members(new.config)
        for id, lane in self.lanes.items():
            exporters = {name for each in staying.get(id, ()) for name in new.config.service.pipelines[each].exporters}
            if any(delivery.exporter.id not in exporters for delivery in lane.deliveries):
                try:
                    lane.flush(_PATIENCE_WITH_A_LEAVING_EXPORTER)
                except UserError:
                    log.warning("a failing exporter was removed before it had stored everything", pipeline=id)
            if not lane.stop(_EXPORT_STOP_TIMEOUT):
                lane.spool.close()  # The export that hangs can then record nothing, and is made again.
        try:
            self._run(new)
        except Exception:
            self._run(old)
            raise

    def _run(self, parts: Parts) -> None:
        lanes, routes = open_lanes(parts, self.data_dir, self.counters)
        for id, lane in lanes.items():
            lane.observers.extend(self._observers)
            lane.start(counted=id in self.lanes)
        watching, self.intake = self.intake.observers, Intake(self.counters)
        self._parts, self.lanes, self._routes, self.intake.observers = parts, lanes, routes, watching
        self.intake.start()
