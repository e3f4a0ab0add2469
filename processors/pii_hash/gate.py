"""Hyperscan runs over all texts at once, and says where each finder should look.

Texts are scanned with a NUL before and after each, and no gate matches across one, so a text's hits
never depend on its neighbours. Gates ignore case.

Gates that hold a literal are found by a search for those literals. The others become one small automaton, which is
fast only in a database of its own.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import hyperscan

SEPARATOR = b"\0"


class Gate:
    def __init__(self, with_literal: Mapping[int, Sequence[bytes]], without: Mapping[int, bytes]) -> None:
        """Gates are given by the number of their finder."""
        together = tuple((finder, gate) for finder, gates in with_literal.items() for gate in gates)
        databases = _compile(together), _compile(tuple(without.items()))
        self._scanners = [(database, hyperscan.Scratch(database)) for database in databases]

    def hits(self, joined: bytes | memoryview) -> list[tuple[int, int]]:
        """The end of each match and its finder, in order."""
        hits: list[tuple[int, int]] = []

        def note(finder: int, _start: int, end: int, _flags: int, _context: object) -> None:
            hits.append((end, finder))

        for database, scratch in self._scanners:
            database.scan(joined, note, 0, None, scratch)  # pyright: ignore[reportArgumentType]  # it takes any buffer
        return sorted(hits)


class Probe:
    """Whether a text has a match, several times faster than `re` can tell."""

    def __init__(self, expression: bytes) -> None:
        self._database = _compile(((0, expression),), hyperscan.HS_FLAG_SINGLEMATCH)
        self._scratch = hyperscan.Scratch(self._database)

    def __call__(self, text: bytes) -> bool:
        matches: list[object] = []
        self._database.scan(text, lambda *match: matches.append(match), 0, None, self._scratch)
        return bool(matches)


@lru_cache(8)
def _compile(gates: tuple[tuple[int, bytes], ...], flags: int = 0) -> hyperscan.Database:
    finders, expressions = zip(*gates, strict=True)
    database = hyperscan.Database()
    database.compile(list(expressions), list(finders), flags=hyperscan.HS_FLAG_CASELESS | flags)
    return database
