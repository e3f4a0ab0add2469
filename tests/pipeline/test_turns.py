"""Taking turns, seen from a second thread."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from spanmill.pipeline import turns
from spanmill.pipeline.turns import room, step_aside, turn


def take_a_turn():
    with room(), turn():
        pass


@pytest.fixture
def other_thread(monkeypatch):
    monkeypatch.setattr(turns, "_LONGEST_WAIT", 60)
    with ThreadPoolExecutor(1) as pool:
        yield pool


def test_stepping_aside_lets_the_next_go_ahead(other_thread):
    with room(), turn():
        waiting = other_thread.submit(take_a_turn)
        with pytest.raises(TimeoutError):
            waiting.result(0.1)
        step_aside()
        waiting.result(30)


def test_a_thread_cannot_end_the_turn_of_another(other_thread):
    with room(), turn():
        other_thread.submit(step_aside).result(30)
        with pytest.raises(TimeoutError):
            other_thread.submit(take_a_turn).result(0.1)


def test_whoever_has_waited_long_goes_ahead():
    with ThreadPoolExecutor(1) as other_thread, room(), turn():
        assert other_thread.submit(take_a_turn).exception(30) is None
