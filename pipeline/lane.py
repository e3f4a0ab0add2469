"""The part of a pipeline behind its spool: release, trace processors and exporters."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import structlog

from .assembly import Traces
from .batch import Batch, Signal
from .counters import Counters
from .delivery import Delivery
from .errors import UserError
from .privacy.erasure import Doomed
from .privacy.safeguards import Safeguards
from .release import release
from .removed_exporters import set_backlogs_aside
from .spool.housekeeping import Housekeeper
from .spool.set_aside import SetAside
from .spool.settings import SpoolSettings
from .spool.spool import RELEASE_SIZE, Spool
from .stage import Stage, without_message
from .turns import room, turn

log = structlog.get_logger()

_LONGEST_TICK = 1.0
"""Seconds between releases. Each is an insert per table, which stores like to be few and large."""
_TIDY_EVERY = 5.0
_SOURCES = ("received", "recovered", "rescued")
_DROPS = ("refused", "filtered", "duplicate", "damaged", "sampled_out")
_NOTHING_IS_LOST = "Nothing is lost: the data is in the spool, and is stored when Spanmill next runs and it works."

ReleaseObserver = Callable[["Lane", Batch], None]
"""Sees `Outcome.judged` of each release, once that is durable."""


def spool_folder(data_dir: Path, pipeline: str) -> Path:
    return data_dir / "spool" / quote(pipeline, safe="")


class Lane:
    def __init__(
        self,
        id: str,
        stages: Sequence[Stage],
        exporters: Mapping[Stage, frozenset[Signal]],
        data_dir: Path,
        settings: SpoolSettings,
        counters: Counters,
        safeguards: Safeguards,
    ) -> None:
        self.id, self.stages, self._counters = id, stages, counters
        self.observers: list[ReleaseObserver] = []
        self._cipher, self._tombstones = safeguards.cipher, safeguards.tombstones
        release_size = min(getattr(each.component, "batch_size", None) or RELEASE_SIZE for each in exporters)
        release_size //= min(len(exporters), 2)  # Each exporter works on a copy of its own.
        self.spool = Spool(
            spool_folder(data_dir, id), settings, counters, cipher=self._cipher, release_size=release_size
        )
        self._housekeeper = Housekeeper(self.spool)
        self._appending, self._set_aside = threading.Lock(), SetAside(data_dir, self._cipher)
        self._progressed = threading.Condition()
        self.deliveries = [
            Delivery(id, exporter, signals, self.spool, self._set_aside, counters, self._on_delivered, self._tombstones)
            for exporter, signals in exporters.items()
        ]
        self.last_error: str | None = None
        self.releasing = threading.Lock()
        """Held while records move from the spool to the outbox."""
        self._tick = min(_LONGEST_TICK, max(settings.root_wait / 2, 0.01))
        self._appended_at = -math.inf
        self._wake, self._stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name=f"release {id}", daemon=True)

    def start(self, counted: bool = False) -> None:
        """`counted`: what is in the spool is in the counters already, as after a reload."""
        spool = self.spool
        set_backlogs_aside(spool, [each.exporter.id for each in self.deliveries], self._set_aside, self._tombstones)
        self._on_delivered()
        if not counted:
            self.count("recovered", spool.pending_records + sum(sum(each.fresh) for each in spool.outbox.after(0)))
        released = sum(map(self._total, _SOURCES)) - sum(map(self._total, _DROPS)) - spool.pending_records
        for delivery in self.deliveries:
            delivery.start(released)
        self._thread.start()

    def append(self, batch: Batch) -> None:
        if self._cipher.key_id:
            # A log's id is a digest of its content. Keyed here, it stays the same from one release to the next.
            ids = batch.records["record_id"]
            batch = batch.having(record_id=np.where(batch.is_span, ids, self._cipher.blind(ids)))
        with self._appending:
            if len(allowed := self._tombstones.by_id(batch).removed_from(batch)):
                self.spool.append(allowed)
        self._appended_at = time.monotonic()
        self.count("filtered", len(batch) - len(allowed))
        if self.spool.is_crowded or self.spool.loose_size >= self.spool.release_size // 2:
            self._wake.set()

    def erase(self, doomed: Doomed) -> None:
        """Their tombstones must stand already, so that no more of them is appended."""
        with self._appending:
            pass  # An append that began before the tombstones has now ended.
        with self.releasing:
            self.count("filtered", self.spool.erase(doomed))

    def count(self, outcome: str, records: int) -> None:
        self._counters.add("pipeline_records", records, pipeline=self.id, outcome=outcome)

    def flush(self, patience: float) -> None:
        """Release every open trace and wait until all is stored, or an exporter has failed for `patience` seconds."""
        with self.releasing:
            self.spool.hurry()
        try:
            while self._release(only_hurried=True):
                pass
        except (OSError, sqlite3.OperationalError) as error:
            raise UserError(f"The spool cannot be written: {error}\n{_NOTHING_IS_LOST}") from error
        target, started = self.spool.last_release, time.monotonic()
        with self._progressed:
            while behind := {
                d.exporter.id: d.trouble(started, patience) for d in self.deliveries if d.is_behind(target)
            }:
                if all(behind.values()):
                    troubles = "".join(f"The exporter {id} {trouble}\n" for id, trouble in behind.items())
                    raise UserError(troubles + _NOTHING_IS_LOST)
                self._progressed.wait(0.1)

    def stop(self, timeout: float) -> bool:
        """Whether every thread has ended, so that the exporters may be closed."""
        self._stopping = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()
        stopped = all([delivery.stop(timeout) for delivery in self.deliveries])  # noqa: C419 (each must be told)
        if stopped:
            self.spool.close()
        return stopped

    def status(self) -> dict[str, Any]:
        """Counts of records since the start. For each exporter:

        received + recovered + rescued = refused + filtered + duplicate + damaged + sampled_out + open
                                         + its own stored + set_aside + damaged + not_owed + pending
        """
        return {
            **{outcome: self._total(outcome) for outcome in (*_SOURCES, *_DROPS)},
            "open": self.spool.pending_records,
            "open_traces": self.spool.open_traces,
            "spool_bytes": self.spool.size,
            "pushing_back": self.spool.why_full(),
            "last_error": self.last_error,
            "exporters": {
                delivery.exporter.id: {
                    **{name: delivery.total(outcome=name) for name in ("stored", "set_aside", "damaged", "not_owed")},
                    "pending": delivery.pending_records,
                    "failing": delivery.failing_since is not None,
                    "last_error": delivery.last_error,
                }
                for delivery in self.deliveries
            },
        }

    def _total(self, outcome: str) -> int:
        return self._counters.total("pipeline_records", pipeline=self.id, outcome=outcome)

    def _run(self) -> None:
        tidied = -math.inf
        while not self._stopping:
            self._wake.wait(self._pause() if tidied > -math.inf else 0)
            self._wake.clear()
            try:
                self._release()
                if time.monotonic() - tidied > _TIDY_EVERY * self._tick or self.spool.is_crowded:
                    with self.releasing:
                        self._housekeeper.tidy()
                    tidied = time.monotonic()
                if self.spool.more_are_due:
                    self._wake.set()
            except Exception as error:
                if self.last_error != (message := f"{type(error).__name__}: {error}"):
                    log.exception("a release failed; retrying until it works", pipeline=self.id)
                self.last_error = message
                time.sleep(self._tick)

    def _pause(self) -> float:
        """A tick, or less if the senders have fallen silent and the last of their traces is due before that."""
        until_due = self._appended_at + self.spool.settings.root_wait - time.monotonic()
        return until_due if 0 < until_due < self._tick else self._tick

    def _release(self, only_hurried: bool = False) -> bool:
        """Make one release, and return whether any trace was due."""
        spool = self.spool
        with self.releasing, room():
            if not (traces := spool.take_due(only_hurried)):
                return False
            try:
                outcome = release(self._load(traces), traces, self.stages, spool.settings, spool.clock())
                with turn():
                    made = spool.commit(outcome.output, outcome.released)
            except BaseException:
                spool.put_back()
                raise
            for name, records in outcome.flow.items():
                self.count(name, records)
            if made:
                for delivery in self.deliveries:
                    delivery.announce(made)
            spool.reopen(outcome.reopen)
        if outcome.judged is not None:
            with turn():
                self._show(outcome.judged)
        return True

    def _load(self, traces: Traces) -> Batch | None:
        with turn():
            return self.spool.load(traces)

    def _show(self, judged: Batch) -> None:
        for observer in self.observers:
            try:
                observer(self, judged)
            except Exception as error:
                log.error("an observer of releases failed", pipeline=self.id, error=without_message(error))

    def _on_delivered(self) -> None:
        self.spool.outbox.discard_through(min(delivery.position for delivery in self.deliveries))
        with self._progressed:
            self._progressed.notify_all()
