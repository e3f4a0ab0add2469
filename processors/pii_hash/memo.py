"""What `pii_hash` remembers so as not to work it out again.

The memos are bounded in bytes. With the finders' small `lru_cache`s, they come to 8 MB.
"""

from collections.abc import Callable
from typing import TypeVar

_ENTRY_BYTES = 200
"""What Python spends on one entry, beside the bytes of its texts."""
Key = TypeVar("Key")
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
