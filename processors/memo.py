"""Memos that are bounded in bytes, so that long texts cannot fill memory, and whose hits run no Python code."""

from collections.abc import Callable
from typing import TypeVar

_ENTRY_BYTES = 200
"""What Python spends on one entry, beside the bytes of its texts."""
Key = TypeVar("Key")
Text = TypeVar("Text", str, bytes)
Result = TypeVar("Result")


class Memo(dict[Key, Result]):
    """`memo[key]` is `function(key)`. It starts afresh when it is full."""

    def __init__(self, function: Callable[[Key], Result], size: Callable[[Key, Result], int], kilobytes: int) -> None:
        self._function, self._size = function, size
        self._room = self._capacity = kilobytes * 1000

    def __missing__(self, key: Key) -> Result:
        result = self._function(key)
        size = self._size(key, result) + _ENTRY_BYTES
        if size <= self._capacity:
            if size > self._room:
                self.clear()
                self._room = self._capacity
            self[key] = result
            self._room -= size
        return result


def remembering(function: Callable[[Text], Result], kilobytes: int = 1000) -> Callable[[Text], Result]:
    """For a function of a text, whose result is about as large at most."""
    return Memo(function, lambda text, _: 2 * len(text), kilobytes).__getitem__
