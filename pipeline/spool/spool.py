"""One pipeline's durable state: what has arrived, what is open, and what has been released."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..assembly import Assembly, Traces
from ..batch import NO_TRACE, Batch
from ..counters import Counters
from ..errors import Busy
from ..files import make_folder
from ..privacy.cipher import PLAIN, Cipher
from ..privacy.erasure import Doomed
from ..table import factorize, unknown
from . import entry
from .gathering import gather, in_groups
from .ledger import Ledger, Progress, Released
from .outbox import Outbox, Release
from .segments import Segments, segment_of
from .settings import MIB, SpoolSettings

RELEASE_SIZE = 11 * MIB
"""How much is released at once, unless one trace is larger. It bounds memory."""
_CROWDED = 0.8
_OPEN_FOR_NO_SHARE, _LEAST_SHARE = 220_000, 0.3


class Spool:
    """One thread appends, and one other does all the rest. `lock` guards the segments and the assembly."""

    def __init__(
        self,
        folder: Path,
        settings: SpoolSettings,
        counters: Counters,
        clock: Callable[[], int] = time.time_ns,
        cipher: Cipher = PLAIN,
        release_size: int = RELEASE_SIZE,
    ) -> None:
        for path in (*folder.glob("*/*.spool"), *folder.glob("*/*.release")):
            entry.require_key(path, cipher)
        self.settings, self.clock, self.cipher = settings, clock, cipher
        self._folder, self._limit = make_folder(folder), settings.max_size_mib * MIB
        self._release_size = release_size
        self.lock = threading.Lock()
        self.ledger = Ledger(folder / "ledger.sqlite")
        self.outbox = Outbox(folder / "released", cipher)
        self.progress = progress = self.ledger.progress() or self._begin_ledger()
        # A crash fell between writing such a release and committing it. It will be made again.
        self.outbox.discard(lambda number: number > progress.last_release)
        segment_size = int(min(16 * MIB, self._limit / 16))
        self.segments = Segments(folder / "arrived", segment_size, progress.written_to, counters, cipher)
        self.assembly = Assembly(settings)
        self._releasing: Traces = {}
        self._stamp = progress.last_stamp
        self._most_open, self.more_are_due = 0, False
        self._recover()

    def _begin_ledger(self) -> Progress:
        """If the former one was lost, its releases stand, and all that is still in the segments is released again."""
        progress = Progress(last_release=max((release.number for release in self.outbox.after(0)), default=0))
        self.ledger.commit(progress, {}, self.clock())
        return progress

    def _recover(self) -> None:
        for address, batch in self.segments.scan(self.progress.replay_from):
            trace_ids, trace = factorize(batch.records["trace_id"])
            known, received = self.ledger.look_up(trace_ids.tolist()), batch.records["received"]
            released_through = [known[each].received_through if each in known else 0 for each in trace_ids.tolist()]
            self._stamp = max(self._stamp, int(received.max()))
            if (waiting := received > np.array(released_through)[trace]).any():
                size = int(batch.nbytes * waiting.mean())
                self.assembly.add(address, batch.take(waiting), size, int(received[waiting].min()))
        for state in self.assembly.open.values():
            # Senders could not reach us while we were down, so the traces were not really quiet.
            state.last_seen = self.clock()

    # Taking in

    @property
    def size(self) -> int:
        return self.segments.size + self.outbox.size

    @property
    def open_traces(self) -> int:
        return len(self.assembly.open)

    @property
    def batch_share(self) -> float:
        """Of their usual size that batches may have, since the index of open traces takes memory from them.

        Python gives back only a part of what the index took, so its largest size counts too.
        """
        return max(1 - (self.open_traces + self._most_open) / _OPEN_FOR_NO_SHARE, _LEAST_SHARE)

    @property
    def release_size(self) -> int:
        return int(self._release_size * self.batch_share)

    @property
    def loose_size(self) -> int:
        """Of the records outside any trace, which wait for nothing and all leave in one release."""
        return loose.size if (loose := self.assembly.open.get(NO_TRACE)) else 0

    @property
    def pending_records(self) -> int:
        with self.lock:
            return sum(state.records for traces in (self.assembly.open, self._releasing) for state in traces.values())

    @property
    def is_crowded(self) -> bool:
        return self.size > _CROWDED * self._limit or self._free_disk() < 2 * self.settings.min_free_mib * MIB

    def why_full(self) -> str | None:
        if self.size >= self._limit:
            return "the spool is full"
        if self._free_disk() < self.settings.min_free_mib * MIB:
            return "the disk is nearly full"
        return "too many traces are open" if self.open_traces >= self.settings.max_open_traces else None

    def append(self, batch: Batch) -> None:
        """Return once the batch is on disk."""
        now = self.clock()
        self._stamp = max(self._stamp + 1, now)
        batch = batch.having(received=np.full(len(batch), self._stamp), request=unknown(len(batch), np.int64)).compact()
        chunks = entry.encode(batch, self.cipher)
        with self.lock:
            try:
                address = self.segments.append(chunks)
            except OSError as error:
                raise Busy(f"the spool cannot be written: {error.strerror or error}", retry_after=5) from error
            self.assembly.add(address, batch, batch.nbytes, now)
            self._most_open = min(max(self._most_open, self.open_traces), _OPEN_FOR_NO_SHARE // 2)

    # Releasing

    def hurry(self) -> None:
        """Make every open trace due."""
        with self.lock:
            for state in self.assembly.open.values():
                state.hurried = True

    def take_due(self, only_hurried: bool = False) -> Traces:
        """Check out traces that are due, and note in `more_are_due` if not all. End with `commit` or `put_back`."""
        with self.lock:
            assembly = self.linked()
            chosen = assembly.hurried() if only_hurried else assembly.due(self.clock())
            self._releasing = next(in_groups(((each, assembly.open[each]) for each in chosen), self.release_size), {})
            self.more_are_due = next(chosen, None) is not None
            for trace_id in self._releasing:
                del assembly.open[trace_id]
            return self._releasing

    def load(self, traces: Traces) -> Batch | None:
        """The records of these traces, in no order and with their resends. None if there are none."""
        return gather(self.segments, traces)

    def commit(self, output: Batch | None, released: dict[bytes, Released]) -> Release | None:
        """Make a release durable, and only then show it to the exporters."""
        holds = dict(self.progress.holds)
        for address, until in {(a, state.grace_until) for state in released.values() for a in state.entries}:
            holds[segment_of(address)] = max(holds.get(segment_of(address), 0), until)
        with self.lock:
            written_to = self.segments.next_address
            replay_from = self.assembly.first_entry(written_to)
        progress = Progress(self.progress.last_release, replay_from, written_to, self._stamp, holds)
        release = None
        if output is not None:
            progress.last_release += 1
            release = self.outbox.write(progress.last_release, output)
        try:
            self.ledger.commit(progress, released, self.ledger_time())
        except BaseException:
            if release:
                release.path.unlink()
            raise
        for passed in range(segment_of(self.progress.replay_from or replay_from), segment_of(replay_from)):
            self.segments.uncache(passed)
        with self.lock:
            self.progress, self._releasing = progress, {}
            if release:
                self.outbox.publish(release)
        return release

    def put_back(self) -> None:
        with self.lock:
            self.assembly.put_back(self._releasing)
            self._releasing = {}

    def reopen(self, trace_ids: list[bytes]) -> None:
        """Have dropped traces judged again at once, if they are still here: a restart would forget this."""
        now = self.clock()
        known = self.ledger.look_up(trace_ids)
        with self.lock:
            for trace_id, earlier in known.items():
                if not earlier.kept and now < earlier.grace_until and trace_id not in self.assembly.open:
                    self.assembly.begin(trace_id, now).hurried = True

    @property
    def last_release(self) -> int:
        return self.progress.last_release

    # Erasing

    def batches(self) -> Iterator[Batch]:
        """All that is here, as it arrived and as it was released."""
        for segment in self._seal():
            yield from (batch for _, _, batch in self.segments.entries(segment))
        yield from self.outbox.batches()

    def erase(self, doomed: Doomed) -> int:
        """Returns how many of the records were awaiting release. After a crash, call it again."""
        with self.lock:
            loose = self.assembly.open.get(NO_TRACE)
            logs = self.load({NO_TRACE: loose}) if loose else None
        waiting = int(doomed.records_in(logs).sum()) if logs else 0
        for segment in self._seal():
            self.segments.rewrite(segment, doomed.removed_from)
        with self.lock:
            traces = self.linked().open
            if loose:
                loose.records -= waiting
            waiting += sum(traces.pop(trace_id).records for trace_id in doomed.traces & traces.keys())
            if loose and not loose.records:
                del traces[NO_TRACE]
        self.outbox.erase(doomed)
        self.ledger.erase(doomed.traces)
        return waiting

    def _seal(self) -> list[int]:
        with self.lock:
            self.segments.seal()
            return list(self.segments.sizes)

    def ledger_time(self) -> int:
        """Never before an arrival, even if the clock was set back, or a verdict could expire while it is needed."""
        return max(self.clock(), self._stamp)

    def linked(self) -> Assembly:
        """The assembly, with each open trace joined to its earlier release."""
        self.assembly.link(self.ledger.look_up, self.segments.sizes)
        return self.assembly

    def _free_disk(self) -> int:
        return shutil.disk_usage(self._folder).free

    def close(self) -> None:
        self.segments.seal()
        self.ledger.close()
