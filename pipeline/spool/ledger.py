"""What has been decided: each trace's last release, and how far each exporter has come."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import structlog

from ..errors import UserError

log = structlog.get_logger()

FORMAT = 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE traces (
        trace_id BLOB PRIMARY KEY, released_at INTEGER, running_until INTEGER, state BLOB
    ) WITHOUT ROWID;
    CREATE INDEX running ON traces (running_until) WHERE running_until IS NOT NULL;
    CREATE TABLE positions (exporter TEXT PRIMARY KEY, state BLOB);
    CREATE TABLE progress (id INTEGER PRIMARY KEY, state BLOB);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_CHUNK = 200
"""Traces in one statement."""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Released(msgspec.Struct, array_like=True, gc=False):
    """A trace as of its last release."""

    entries: tuple[int, ...]
    """The addresses of the spool entries that hold its current part."""
    records: int
    size: int
    has_root: bool
    received_through: int
    """Records that arrived up to this stamp have been released."""
    version: int
    kept: bool
    keep_reason: str
    lost_detail: bool
    """It can no longer be whole: a part was dropped and is gone, an entry was damaged, or it outgrew a part."""
    grace_until: int


class Progress(msgspec.Struct):
    last_release: int = 0
    replay_from: int = 0
    """No spool entry before this address holds a record that awaits release."""
    written_to: int = 0
    """No address from here on has been given out."""
    last_stamp: int = 0
    holds: dict[int, int] = {}
    """Until when each segment is wanted by a trace in its grace period."""


class Position(msgspec.Struct):
    release: int
    """The last that the exporter has stored, or 0."""
    signals: list[int]


_encode = msgspec.msgpack.encode


class Ledger:
    """A damaged ledger is begun anew. It holds no telemetry, so this costs verdicts and may repeat releases."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._db = self._connect()
        self._use(self._prepare)

    def progress(self) -> Progress | None:
        """None if the ledger is new."""
        return self._read(Progress, "SELECT id, state FROM progress").get(0)

    def look_up(self, trace_ids: list[bytes]) -> dict[bytes, Released]:
        found: dict[bytes, Released] = {}
        for start in range(0, len(trace_ids), _CHUNK):
            chunk = trace_ids[start : start + _CHUNK]
            query = f"SELECT trace_id, state FROM traces WHERE trace_id IN ({','.join('?' * len(chunk))})"
            found |= self._read(Released, query, *chunk)
        return found

    def running(self, now: int, most: int) -> dict[bytes, Released]:
        """The traces in their grace period whose root has not arrived, the latest released first."""
        query = "SELECT trace_id, state FROM traces WHERE running_until > ? ORDER BY running_until DESC LIMIT ?"
        return self._read(Released, query, now, most)

    def commit(self, progress: Progress, traces: Mapping[bytes, Released], now: int) -> None:
        rows = [
            (trace_id, now, None if state.has_root else state.grace_until, _encode(state))
            for trace_id, state in sorted(traces.items(), key=itemgetter(0))
        ]

        def write(db: sqlite3.Connection) -> None:
            # `executemany` would hand the interpreter to another thread after each row.
            for start in range(0, len(rows), _CHUNK):
                chunk = rows[start : start + _CHUNK]
                db.execute(f"REPLACE INTO traces VALUES {','.join(['(?, ?, ?, ?)'] * len(chunk))}", [*chain(*chunk)])
            db.execute("REPLACE INTO progress VALUES (0, ?)", [_encode(progress)])

        self._use(write)
        self._use(lambda db: db.execute("PRAGMA shrink_memory"))  # Its pages would keep freed batches from merging.

    def expire(self, released_before: int) -> None:
        self._use(lambda db: db.execute("DELETE FROM traces WHERE released_at < ?", [released_before]))

    def erase(self, trace_ids: Iterable[bytes]) -> None:
        self._use(lambda db: db.executemany("DELETE FROM traces WHERE trace_id = ?", ([each] for each in trace_ids)))
        # Deleted and replaced rows linger in free pages and in the write-ahead log.
        self._use(lambda db: db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"))

    def positions(self) -> dict[str, Position]:
        return self._read(Position, "SELECT exporter, state FROM positions")

    def advance(self, exporter: str, position: Position) -> None:
        self._use(lambda db: db.execute("REPLACE INTO positions VALUES (?, ?)", [exporter, _encode(position)]))

    def remove_position(self, exporter: str) -> None:
        self._use(lambda db: db.execute("DELETE FROM positions WHERE exporter = ?", [exporter]))

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _connect(self) -> sqlite3.Connection:
        # Each count of traces makes another statement. Cached, they are thousands of small blocks all over the heap.
        return sqlite3.connect(self._path, check_same_thread=False, cached_statements=0)

    def _prepare(self, db: sqlite3.Connection) -> None:
        db.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise UserError(
                f"{self._path} has format {version}, and this Spanmill reads up to {FORMAT}. Upgrade Spanmill."
            )
        if not version:
            db.executescript(_SCHEMA)

    def _read(self, state_type: type, query: str, *values: Any) -> dict[Any, Any]:
        decode = msgspec.msgpack.Decoder(state_type).decode
        return self._use(lambda db: {key: decode(state) for key, state in db.execute(query, values)})

    def _use(self, transaction: Callable[[sqlite3.Connection], Any]) -> Any:
        with self._lock:
            try:
                with self._db:
                    return transaction(self._db)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
                    raise
            except msgspec.DecodeError:
                pass
            self._begin_anew()
            with self._db:
                return transaction(self._db)

    def _begin_anew(self) -> None:
        log.error("the spool's ledger is damaged, and is begun anew: sampling verdicts are lost", file=str(self._path))
        self._db.close()
        for path in self._path.parent.glob(f"{self._path.name}*"):
            path.unlink()
        self._db = self._connect()
        self._prepare(self._db)
