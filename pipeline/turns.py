"""Threads that work on batches take turns.

Each small numpy call hands the interpreter to any other busy thread, so two batches worked on side by side
cost more CPU, and more memory, than one after the other.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

_LONGEST_WAIT = 0.25


class _Line:
    """A courtesy that guards nothing: whoever has waited long goes ahead, so a huge trace stops nobody."""

    def __init__(self) -> None:
        self._front, self._next = threading.Lock(), threading.Lock()
        self._in_front: int | None = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        deadline = time.monotonic() + _LONGEST_WAIT
        # Without `_next`, a thread that has just had its turn would at once take another.
        if self._next.acquire(timeout=_LONGEST_WAIT):
            if self._front.acquire(timeout=max(deadline - time.monotonic(), 0)):
                self._in_front = threading.get_ident()
            self._next.release()
        try:
            yield
        finally:
            self.leave()

    @property
    def is_mine(self) -> bool:
        return self._in_front == threading.get_ident()

    def leave(self) -> None:
        if self.is_mine:
            self._in_front = None
            self._front.release()


turn = _Line()
"""For one step. Between two steps of a release, a sender that is waiting gets its answer."""
room = _Line()
"""For all the steps of a large batch, so that another does not push it out of the caches. Take it before a turn."""


def step_aside() -> None:
    """End a large batch's turn early: what is left of its work is mostly waiting for the disk."""
    if room.is_mine:
        turn.leave()
        room.leave()
