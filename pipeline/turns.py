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

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        deadline, has_turn = time.monotonic() + _LONGEST_WAIT, False
        # Without `_next`, a thread that has just had its turn would at once take another.
        if self._next.acquire(timeout=_LONGEST_WAIT):
            has_turn = self._front.acquire(timeout=max(deadline - time.monotonic(), 0))
            self._next.release()
        try:
            yield
        finally:
            if has_turn:
                self._front.release()


turn = _Line()
"""For one step. Between two steps of a release, a sender that is waiting gets its answer."""
room = _Line()
"""For all the steps of a large batch, so that another does not push it out of the caches. Take it before a turn."""
