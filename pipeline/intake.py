"""The queue of requests, and the thread that serves them in groups."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import nullcontext

from .components import Receipt, Request
from .counters import Counters
from .errors import Busy, TooLarge
from .group import Group, Job, Observer, Route
from .spool.settings import MIB
from .turns import room, turn

LARGEST_REQUEST = 64 * MIB
_LARGEST_QUEUE = 24 * MIB
_LARGEST_GROUP = 18 * MIB
"""Serving a group takes about twice its size in memory. Larger groups cost less CPU a span."""
_FULL_RUN, _LARGEST_RUN = 2 * MIB, 5 * MIB
"""A run is the requests of a group that are decoded at once. A full one gains nothing by waiting for more."""
_NEARLY_FULL = 0.7
"""From this share of its largest size, a group waits for no more."""
_LONGEST_LINGER = 0.02


class Intake:
    """Senders that were just busy together will be again, and each costs less the more are served at once.

    So a group waits a moment for as many as the last one had, and meanwhile decodes what has come.
    """

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._queue: deque[Job] = deque()
        self._queued_size = 0
        self._changed = threading.Condition()
        self._stopping = False
        self.observers: list[Observer] = []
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
        job = Job(routes, request)
        with self._changed:
            if job.size > LARGEST_REQUEST:
                job.fail(TooLarge(f"the request is larger than {LARGEST_REQUEST // MIB} MiB"), self._counters)
            elif self._stopping:
                job.fail(Busy("Spanmill is stopping"), self._counters)
            elif self._queue and self._queued_size + job.size > _LARGEST_QUEUE:
                job.fail(Busy("too many requests are waiting"), self._counters)
            else:
                self._queue.append(job)
                self._queued_size += job.size
                self._changed.notify()
        return job.receipt

    def _run(self) -> None:
        senders, size, linger = 1, 0, 0.0
        while self._wait_for_a_request():
            until = time.monotonic() + linger
            self._wait_for_company(senders, until)
            with room() if size > _LARGEST_GROUP // 2 else nullcontext(), turn():
                started = time.monotonic()
                jobs = self._serve_a_group(senders, size, until)
            senders, size = len(jobs) + len(self._queue), _size(jobs) + self._queued_size
            linger = min(_LONGEST_LINGER, (time.monotonic() - started) / 2)

    def _serve_a_group(self, senders: int, expected_size: int, until: float) -> list[Job]:
        first = self._queue[0]
        largest = max(int(_LARGEST_GROUP * min(route.lane.spool.batch_share for route in first.routes)), first.size)
        jobs: list[Job] = []
        run = self._take_run(first.routes, largest)
        group = Group(first, max(_size(run), min(expected_size, largest)), self.observers, self._counters)
        while run:
            group.add(run)
            jobs += run
            if _size(run) >= _FULL_RUN and _size(jobs) < _NEARLY_FULL * largest:
                self._wait_for_company(senders - len(jobs), until)
            elif self._queued_size < _FULL_RUN:
                break
            run = self._take_run(first.routes, largest - _size(jobs))
        group.serve()
        return jobs

    def _wait_for_a_request(self) -> bool:
        """False once stopped, with all served."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._stopping)
            return bool(self._queue)

    def _wait_for_company(self, senders: int, until: float) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._queue) >= senders or self._queued_size >= _FULL_RUN, until - time.monotonic()
            )

    def _take_run(self, routes: Sequence[Route], space: int) -> list[Job]:
        """The oldest jobs of these routes that fit into a run, and into `space` bytes."""
        with self._changed:
            run, others, size = [], deque[Job](), 0
            for job in self._queue:
                if job.routes is routes and size + job.size <= (min(space, _LARGEST_RUN) if run else space):
                    run.append(job)
                    size += job.size
                else:
                    others.append(job)
            self._queue, self._queued_size = others, self._queued_size - size
            return run


def _size(jobs: list[Job]) -> int:
    return sum(job.size for job in jobs)
