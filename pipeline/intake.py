"""The part of a pipeline before its spool: decode, span processors, append, acknowledge."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import structlog

from .batch import Batch, Refusal
from .components import Receipt, Request
from .counters import Counters
from .errors import BadRequest, Busy, TooLarge
from .lane import Lane
from .log_identity import identify_logs
from .otlp.decode import decode
from .otlp.from_json import to_protobuf
from .otlp.signal_of import signal_of
from .spool.settings import MIB
from .stage import Stage, without_message
from .turns import room, turn

log = structlog.get_logger()

LARGEST_REQUEST = 64 * MIB
_LARGEST_QUEUE = 24 * MIB
_LARGEST_GROUP = 18 * MIB
"""Serving a group takes about three times its size in memory. Larger groups cost less CPU a span."""
_LONGEST_LINGER = 0.02


class Route(NamedTuple):
    """One pipeline's span processors, and the lane that they lead to."""

    stages: Sequence[Stage]
    lane: Lane


@dataclass
class _Job:
    routes: Sequence[Route]
    request: Request
    receipt: Future[Receipt] = field(default_factory=Future)
    malformed: int = 0


class Intake:
    """One thread serves all requests. Those that wait together are decoded, processed and synced together."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._queue: deque[_Job] = deque()
        self._queued_size = 0
        self._changed = threading.Condition()
        self._stopping = False
        self.observers: list[Callable[[Batch], None]] = []
        """Each sees every batch, redacted, as it is spooled. They must be quick."""
        self._thread = threading.Thread(target=self._run, name="intake", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join()

    def submit(self, routes: Sequence[Route], request: Request) -> Future[Receipt]:
        job = _Job(routes, request)
        job.receipt.set_running_or_notify_cancel()  # A sender that hangs up does not take its request back.
        with self._changed:
            if len(request.body) > LARGEST_REQUEST:
                self._fail([job], TooLarge(f"the request is larger than {LARGEST_REQUEST // MIB} MiB"))
            elif self._stopping:
                self._fail([job], Busy("Spanmill is stopping"))
            elif self._queue and self._queued_size + len(request.body) > _LARGEST_QUEUE:
                self._fail([job], Busy("too many requests are waiting"))
            else:
                self._queue.append(job)
                self._queued_size += len(request.body)
                self._changed.notify()
        return job.receipt

    def _run(self) -> None:
        senders, size, linger = 1, 0, 0.0
        while self._wait_for_company(senders, linger):
            with room() if size > _LARGEST_GROUP // 2 else nullcontext(), turn():
                started, jobs = time.monotonic(), self._next_group()
                senders, size = len(jobs), sum(len(job.request.body) for job in jobs)
                self._answer(jobs)
                del jobs
            senders, size = senders + len(self._queue), size + self._queued_size
            linger = min(_LONGEST_LINGER, (time.monotonic() - started) / 2)

    def _wait_for_company(self, senders: int, linger: float) -> bool:
        """Senders that were just busy together will be again, and each costs less the more are served at once."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stopping)
            self._changed.wait_for(
                lambda: len(self._queue) >= senders or self._queued_size >= _LARGEST_GROUP * 0.7, linger
            )
            return bool(self._queue)

    def _next_group(self) -> list[_Job]:
        with self._changed:
            group, others, size = [], deque[_Job](), 0
            largest = _LARGEST_GROUP * min(route.lane.spool.batch_share for route in self._queue[0].routes)
            for job in self._queue:
                if not group or (job.routes is group[0].routes and size + len(job.request.body) <= largest):
                    group.append(job)
                    size += len(job.request.body)
                else:
                    others.append(job)
            self._queue, self._queued_size = others, self._queued_size - size
            return group

    def _answer(self, jobs: list[_Job]) -> None:
        try:
            self._serve(jobs)
        except Busy as error:
            self._fail(jobs, error)
        except Exception as error:
            if len(jobs) > 1:
                for job in jobs:
                    if not job.receipt.done():
                        self._answer([job])
                return
            # Any other answer than "retry" would make the sender discard its data over our fault.
            log.error("a request could not be served", error=without_message(error))
            self._fail(jobs, Busy("an internal error; see Spanmill's log"))

    def _serve(self, jobs: list[_Job]) -> None:
        routes = jobs[0].routes
        for route in routes:
            if reason := route.lane.spool.why_full():
                raise Busy(reason, retry_after=2)
        for job in jobs:
            if job.request.encoding == "json":
                try:
                    body, job.malformed = to_protobuf(job.request.signal, job.request.body, self._counters)
                    job.request = Request(job.request.signal, body)
                except BadRequest as error:
                    self._fail([job], error)
        if jobs := [job for job in jobs if not job.receipt.done()]:
            self._serve_together(jobs)

    def _serve_together(self, jobs: list[_Job]) -> None:
        signal = jobs[0].request.signal
        try:
            _check_signals(jobs)
            batch = decode(signal, [job.request.body for job in jobs], self._counters)
        except BadRequest as error:
            if len(jobs) == 1:
                self._fail(jobs, _explained(error, jobs[0].request))
            else:
                for job in jobs:
                    self._serve_together([job])
            return
        malformed = [
            Refusal(n, "a field has the wrong type", job.malformed) for n, job in enumerate(jobs) if job.malformed
        ]
        batch = replace(batch, refusals=(*batch.refusals, *malformed))
        refusals = min((self._spool(route, batch) for route in jobs[0].routes), key=_total)
        totals = np.bincount(batch.records["request"], minlength=len(jobs))
        refused = [Counter[str]() for _ in jobs]
        for refusal in batch.refusals:
            totals[refusal.request] += refusal.records
        for refusal in refusals:
            refused[refusal.request][refusal.reason] += refusal.records
            self._counters.add("refused_records", refusal.records, signal=signal.name, reason=refusal.reason)
        self._counters.add("requests", len(jobs), signal=signal.name, outcome="accepted")
        for job, total, reasons in zip(jobs, totals.tolist(), refused, strict=True):
            job.receipt.set_result(Receipt(total - reasons.total(), reasons))

    def _spool(self, route: Route, decoded: Batch) -> tuple[Refusal, ...]:
        batch = decoded
        for stage in route.stages:
            batch = stage.before_spool(batch)
        if len(batch):
            batch = identify_logs(batch)
            route.lane.append(batch)
            for observer in self.observers:
                observer(batch)
        received, refused = len(decoded) + _total(decoded.refusals), _total(batch.refusals)
        route.lane.count("received", received)
        route.lane.count("refused", refused)
        route.lane.count("filtered", received - refused - len(batch))
        return batch.refusals

    def _fail(self, jobs: list[_Job], error: BadRequest | Busy) -> None:
        outcome = "retry" if isinstance(error, Busy) else "bad"
        for job in jobs:
            if not job.receipt.done():
                self._counters.add("requests", signal=job.request.signal.name, outcome=outcome)
                job.receipt.set_exception(error.with_traceback(None))


def _total(refusals: tuple[Refusal, ...]) -> int:
    return sum(refusal.records for refusal in refusals)


def _check_signals(jobs: list[_Job]) -> None:
    for signal, body, _ in (job.request for job in jobs):
        if (found := signal_of(body)) is not None and found != signal:
            raise BadRequest(f"the body holds {found.name}, not {signal.name}; send it to /v1/{found.name}")


def _explained(error: BadRequest, request: Request) -> BadRequest:
    if request.body[:64].lstrip()[:1] == b"{":
        return BadRequest("the body is JSON, but was sent as protobuf; set Content-Type: application/json")
    if request.body[:2] == b"\x1f\x8b":
        return BadRequest("the body is gzip, but was not declared so; set Content-Encoding: gzip")
    return error
