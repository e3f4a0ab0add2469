"""Takes one pipeline's releases to one exporter, for as long as that takes."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import structlog

from .batch import Batch, Signal
from .counters import Counters
from .errors import Busy, Rejected
from .privacy.tombstones import Tombstones
from .spool import entry
from .spool.ledger import Position
from .spool.outbox import Release
from .spool.set_aside import SetAside
from .spool.spool import Spool
from .stage import Stage, halve_records, halve_traces, narrow, without_message

log = structlog.get_logger()

_FIRST_RETRY, _LONGEST_RETRY = 0.1, 10.0
_BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""The same rows would set these off for ever."""
_LEAST_SILENCE = 10.0


class _Stopping(Exception):
    pass


class Delivery:
    def __init__(
        self,
        pipeline: str,
        exporter: Stage,
        signals: frozenset[Signal],
        spool: Spool,
        set_aside: SetAside,
        counters: Counters,
        on_progress: Callable[[], None],
        tombstones: Tombstones,
    ) -> None:
        self.exporter, self.signals, self._tombstones = exporter, signals, tombstones
        self._spool, self._set_aside, self._counters, self._on_progress = spool, set_aside, counters, on_progress
        self._labels = {"pipeline": pipeline, "exporter": exporter.id}
        known = spool.ledger.positions().get(exporter.id)
        self.position = min(known.release if known else 0, spool.last_release)
        if known != self._at(self.position):
            spool.ledger.advance(exporter.id, self._at(self.position))
        self._answered_at = time.monotonic()
        self.last_error: str | None = None
        self.failing_since: float | None = None
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"export {exporter.id}", daemon=True)

    @property
    def pending_records(self) -> int:
        return self._count(self._spool.outbox.after(self.position))

    def total(self, **outcome: str) -> int:
        return self._counters.total("exported_records", **self._labels, **outcome)

    def is_behind(self, release: int) -> bool:
        """An exporter that was added later is not behind on the releases that had gone by then."""
        return any(waiting.number <= release for waiting in self._spool.outbox.after(self.position))

    def trouble(self, since: float, patience: float) -> str | None:
        """Why it is no use to wait on, for one who has waited `since` then."""
        now, failing_since = time.monotonic(), self.failing_since
        if failing_since is not None and now - max(failing_since, since) >= patience:
            return f"is failing: {self.last_error}"
        # An export that is merely slow will still succeed, so silence gets more patience than failure.
        is_hung = now - max(self._answered_at, since) >= max(5 * patience, _LEAST_SILENCE)
        return "does not answer." if is_hung else None

    def start(self, released: int) -> None:
        """`released` is how many records the pipeline has passed to its exporters so far."""
        self._add("not_owed", max(0, released - self.total() - self.pending_records))
        self._thread.start()

    def announce(self, release: Release) -> None:
        self._add("not_owed", sum(release.fresh) - self._count([release]))
        self._wake.set()

    def stop(self, timeout: float) -> bool:
        """Whether it has stopped. An export that hangs is abandoned; its release stays in the spool."""
        self._stopping.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._wake.clear()
                if releases := self._next_releases():
                    self._persist(lambda: self._deliver(releases))
                    self._on_progress()
                else:
                    self._wake.wait()
        except _Stopping:
            pass

    def _next_releases(self) -> list[Release]:
        """Small releases travel together, so that a backlog does not become many small inserts."""
        waiting = self._spool.outbox.after(self.position)
        sizes = np.cumsum([release.size for release in waiting])
        return waiting[: max(1, int((sizes <= self._spool.release_size).sum()))]

    def _deliver(self, releases: list[Release]) -> None:
        batches, outcome = [], {"stored": 0, "set_aside": 0, "damaged": 0}
        for release in releases:
            try:
                batches.append(self._spool.outbox.load(release))
            except (entry.Damaged, FileNotFoundError):
                log.error("a release is damaged, and its records are lost", file=str(release.path))
                outcome["damaged"] += self._count([release])
        if batches:
            batch = batches[0] if len(batches) == 1 else Batch.concat(batches, sum(b.texts.nbytes for b in batches))
            batches.clear()
            if not (mine := np.isin(batch.records["signal"], list(self.signals))).all():
                batch = batch.take(mine)
            outcome["set_aside"] = sum(narrow(batch, self._export, _halve, self._put_aside, Rejected))
        outcome["stored"] = self._count(releases) - sum(outcome.values())
        self._spool.ledger.advance(self.exporter.id, self._at(releases[-1].number))
        for name, records in outcome.items():
            self._add(name, records)
        self.position = releases[-1].number

    def _export(self, batch: Batch) -> int:
        self._persist(lambda: self._offer(batch))
        return 0

    def _offer(self, batch: Batch) -> None:
        """One attempt, without what has been erased by now."""
        if not getattr(self.exporter.component, "honours_tombstones", False):
            batch = self._tombstones.without_barred(batch)
        try:
            if len(batch.traces):
                self.exporter.export(batch)
        except OSError:
            raise
        except _BUGS as error:
            # If it fails without any rows too, they are not to blame, and that error is retried.
            self.exporter.export(batch.only_traces(np.zeros(len(batch.traces), bool)))
            raise Rejected(f"the exporter failed on these rows: {without_message(error)}") from None
        finally:
            self._answered_at = time.monotonic()

    def _put_aside(self, batch: Batch, error: Rejected) -> int:
        parcel = self._set_aside.add(self.exporter.id, self._tombstones.without_barred(batch), str(error))
        self.last_error = f"set aside {parcel.records} records: {error}"
        log.error("set rows aside", exporter=self.exporter.id, id=parcel.id, records=parcel.records, reason=str(error))
        return parcel.records

    def _persist(self, action: Callable[[], None]) -> None:
        """Retry with backoff until `action` succeeds or is rejected."""
        delay = _FIRST_RETRY
        while True:
            try:
                action()
            except (Rejected, _Stopping):
                raise
            except Exception as error:
                self._note_failure(error)
                asked = error.retry_after if isinstance(error, Busy) else 0
            else:
                if self.failing_since is not None:
                    log.info("exporting again", exporter=self.exporter.id)
                self.failing_since = None
                return
            if self._stopping.wait(max(asked, delay * random.uniform(0.5, 1))):
                raise _Stopping
            delay = min(delay * 2, _LONGEST_RETRY)

    def _note_failure(self, error: Exception) -> None:
        self.last_error = str(error) or type(error).__name__
        self._counters.add("export_failures", 1, **self._labels)
        if self.failing_since is None:
            self.failing_since = time.monotonic()
            log.warning("an export failed; retrying until it works", exporter=self.exporter.id, error=self.last_error)

    def _at(self, release: int) -> Position:
        return Position(release, sorted(map(int, self.signals)))

    def _add(self, outcome: str, records: int) -> None:
        self._counters.add("exported_records", records, outcome=outcome, **self._labels)

    def _count(self, releases: list[Release]) -> int:
        return sum(release.fresh[signal] for release in releases for signal in self.signals)


def _halve(batch: Batch) -> list[Batch]:
    """By trace, then a trace's records apart from its derived rows, then by record."""
    if len(batch.traces) > 1:
        return halve_traces(batch)
    if len(batch) and len(batch.derived) > 1:
        return [replace(batch, derived={"traces": batch.traces}), batch.take(np.zeros(len(batch), bool))]
    return halve_records(batch)
