"""Bounds the memory that requests take, by not reading more of them while enough wait to be served."""

import threading
import time
from collections import deque
from concurrent.futures import Future

from ...pipeline.components import Receipt, Request, Submit
from ...pipeline.errors import Busy
from ...pipeline.spool.settings import MIB

_ENOUGH_WAITING = 13 * MIB
_READERS = 2
_A_CROWD, _CROWD_LINGERS = 5, 30.0
_LONGEST_READ = 0.5
_LONGEST_WAIT = 5.0


class Admission:
    """A request's size is not known before it is read, so only a few are read at once.

    Get a ticket, read the request, `submit` it, and `leave` whatever happened.
    """

    def __init__(self, submit: Submit) -> None:
        self._submit = submit
        self._lock = threading.Lock()
        self._line: deque[threading.Condition] = deque()
        self._crowded_until = 0.0
        self._waiting_bytes = 0
        self._tickets: list[float] = []

    def try_to_enter(self) -> float | None:
        with self._lock:
            return None if self._line else self._ticket()

    def enter(self, waiting_since: float) -> float:
        """First come, first served."""
        with self._lock:
            self._line.append(place := threading.Condition(self._lock))
            if len(self._line) >= _A_CROWD:
                self._crowded_until = time.monotonic() + _CROWD_LINGERS
            try:
                while self._line[0] is not place or (ticket := self._ticket()) is None:
                    if time.monotonic() - waiting_since > _LONGEST_WAIT:
                        raise Busy("too many requests are waiting")
                    place.wait(_LONGEST_READ)
                return ticket
            finally:
                self._line.remove(place)
                self._call_next()

    def _ticket(self) -> float | None:
        now = time.monotonic()
        # A sender that stalls does not keep the others out.
        brisk_reads = sum(now - started < _LONGEST_READ for started in self._tickets)
        # A crowd's connections take memory too, so it is let in at half the rate.
        share = 0.5 if now < self._crowded_until else 1
        if self._waiting_bytes >= share * _ENOUGH_WAITING or brisk_reads >= share * _READERS:
            return None
        self._tickets.append(now)
        return now

    def _call_next(self) -> None:
        if self._line:
            self._line[0].notify()

    def submit(self, request: Request) -> Future[Receipt]:
        size, receipt = len(request.body), self._submit(request)
        with self._lock:
            self._waiting_bytes += size
        receipt.add_done_callback(lambda _: self._answered(size))
        return receipt

    def leave(self, ticket: float) -> None:
        with self._lock:
            self._tickets.remove(ticket)
            self._call_next()

    def _answered(self, size: int) -> None:
        with self._lock:
            self._waiting_bytes -= size
            self._call_next()
