"""Requests that are served together: decoded, run through the span processors, spooled and acknowledged."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import structlog

from .batch import Batch, Refusal
from .components import Receipt, Request
from .counters import Counters
from .errors import BadRequest, Busy
from .lane import Lane
from .log_identity import identify_logs
from .otlp.decode import Decoder
from .otlp.from_json import to_protobuf
from .otlp.signal_of import signal_of
from .stage import Stage, without_message

log = structlog.get_logger()

Observer = Callable[[Batch], None]
"""Sees every batch, redacted, as it is spooled. It must be quick."""


class Route(NamedTuple):
    """One pipeline's span processors, and the lane that they lead to."""

    stages: Sequence[Stage]
    lane: Lane


class Job:
    """One request, from its arrival to its answer."""

    def __init__(self, routes: Sequence[Route], request: Request) -> None:
        self.routes, self.size = routes, len(request.body)
        self.signal, self.body, self.encoding = request
        self.malformed = 0
        """How many records of its JSON were left out."""
        self.receipt = Future[Receipt]()
        self.receipt.set_running_or_notify_cancel()  # A sender that hangs up does not take its request back.

    def fail(self, error: BadRequest | Busy, counters: Counters) -> None:
        counters.add("requests", signal=self.signal.name, outcome="retry" if isinstance(error, Busy) else "bad")
        self.receipt.set_exception(error.with_traceback(None))


class Group:
    """`add` jobs with the same routes as `first`, then `serve` them. Each gets an answer, whatever happens."""

    def __init__(self, first: Job, expected_size: int, observers: Sequence[Observer], counters: Counters) -> None:
        self._routes, self._signal, self._observers, self._counters = first.routes, first.signal, observers, counters
        self._decoder = Decoder(first.signal, counters, expected_size)
        self._decoded: list[Job] = []

    def add(self, jobs: list[Job]) -> None:
        """Decode them. One that is bad fails alone."""
        if reason := next(filter(None, (route.lane.spool.why_full() for route in self._routes)), None):
            self._fail(jobs, Busy(reason, retry_after=2))
        elif jobs := [job for job in jobs if self._prepared(job)]:
            self._decode(jobs)

    def serve(self) -> None:
        if not (jobs := self._decoded):
            return
        try:
            batch = self._decoder.finish()
        except Exception as error:
            self._fail(jobs, error)
            return
        malformed = [
            Refusal(n, "a field has the wrong type", job.malformed) for n, job in enumerate(jobs) if job.malformed
        ]
        self._answer(replace(batch, refusals=(*batch.refusals, *malformed)), dict(enumerate(jobs)))

    def _prepared(self, job: Job) -> bool:
        """Whether its body is now protobuf, as far as one can tell without decoding it. If not, it has failed."""
        try:
            if job.encoding == "json":
                job.body, job.malformed = to_protobuf(job.signal, job.body, self._counters)
            if (found := signal_of(job.body)) is not None and found != job.signal:
                raise BadRequest(f"the body holds {found.name}, not {job.signal.name}; send it to /v1/{found.name}")
        except Exception as error:
            self._fail([job], error)
        return not job.receipt.done()

    def _decode(self, jobs: list[Job]) -> None:
        try:
            self._decoder.add([job.body for job in jobs])
        except Exception as error:
            if len(jobs) == 1:
                self._fail(jobs, _mislabelled(jobs[0].body) or error)
            else:
                for job in jobs:
                    self._decode([job])
        else:
            self._decoded += jobs
            for job in jobs:
                job.body = b""  # Together they take as much memory as all that is made of them.

    def _answer(self, decoded: Batch, jobs: dict[int, Job]) -> None:
        """`jobs` are by their `request` number. One that sets off a bug fails alone."""
        received = np.bincount(decoded.records["request"], minlength=len(self._decoded))
        for refusal in decoded.refusals:
            received[refusal.request] += refusal.records
        try:
            refusals = min((self._spool(route, decoded, int(received.sum())) for route in self._routes), key=_total)
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, Busy):
                self._fail(jobs.values(), error)
            else:
                for number, job in jobs.items():
                    self._answer(_of_request(decoded, number), {number: job})
            return
        refused = {number: Counter[str]() for number in jobs}
        for refusal in refusals:
            refused[refusal.request][refusal.reason] += refusal.records
            self._counters.add("refused_records", refusal.records, signal=self._signal.name, reason=refusal.reason)
        self._counters.add("requests", len(jobs), signal=self._signal.name, outcome="accepted")
        for number, job in jobs.items():
            job.receipt.set_result(Receipt(int(received[number]) - refused[number].total(), refused[number]))

    def _spool(self, route: Route, batch: Batch, received: int) -> tuple[Refusal, ...]:
        for stage in route.stages:
            batch = stage.before_spool(batch)
        if len(batch):
            batch = identify_logs(batch)
            route.lane.append(batch)
            for observer in self._observers:
                observer(batch)
        refused = _total(batch.refusals)
        route.lane.count("received", received)
        route.lane.count("refused", refused)
        route.lane.count("filtered", received - refused - len(batch))
        return batch.refusals

    def _fail(self, jobs: Iterable[Job], error: Exception) -> None:
        if not isinstance(error, BadRequest | Busy):
            # Any other answer than "retry" would make the sender discard its data over our fault.
            log.error("a request could not be served", error=without_message(error))
            error = Busy("an internal error; see Spanmill's log")
        for job in jobs:
            job.fail(error, self._counters)


def _of_request(batch: Batch, number: int) -> Batch:
    refusals = tuple(refusal for refusal in batch.refusals if refusal.request == number)
    return replace(batch.take(batch.records["request"] == number), refusals=refusals)


def _total(refusals: tuple[Refusal, ...]) -> int:
    return sum(refusal.records for refusal in refusals)


def _mislabelled(body: bytes) -> BadRequest | None:
    if body[:64].lstrip()[:1] == b"{":
        return BadRequest("the body is JSON, but was sent as protobuf; set Content-Type: application/json")
    if body[:2] == b"\x1f\x8b":
        return BadRequest("the body is gzip, but was not declared so; set Content-Encoding: gzip")
    return None
