"""Threads that work on batches take turns.

Each small numpy call hands the interpreter to any other busy thread, so two batches worked on side by side
cost more CPU, and more memory, than one after the other.
"""

import contextlib
import threading
from collections.abc import Iterator

_LONGEST_WAIT = 0.25
_turn = threading.Lock()
_next_in_line = threading.Lock()


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """A courtesy that guards nothing: whoever has waited long goes ahead, so a huge trace holds nobody up."""
    with _next_in_line:  # Or a thread that has just had its turn would at once take the next.
        has_turn = _turn.acquire(timeout=_LONGEST_WAIT)
    try:
        yield
    finally:
        if has_turn:
            _turn.release()
