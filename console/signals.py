"""Signals for a main thread that has nothing else to do."""

import queue
import signal


def queue_signals(*numbers: signal.Signals) -> queue.SimpleQueue[int]:
    """From now on these signals only join the queue, so they interrupt nothing and none is missed."""
    received: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in numbers:
        signal.signal(number, lambda which, _frame: received.put(which))
    return received
