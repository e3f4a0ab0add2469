"""Taking turns, seen from a second thread."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from spanmill.pipeline import turns
from spanmill.pipeline.turns import room, turn


def take_a_turn():
    with room(), turn():
        return "done"


def test_the_next_waits_for_the_turn_to_end(monkeypatch):
    monkeypatch.setattr(turns, "_LONGEST_WAIT", 60)
    with ThreadPoolExecutor(1) as other_thread:
        with turn():
            waiting = other_thread.submit(take_a_turn)
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
        assert waiting.result(30) == "done"


def test_whoever_has_waited_long_goes_ahead():
    with ThreadPoolExecutor(1) as other_thread, room(), turn():
        assert other_thread.submit(take_a_turn).result(30) == "done"
