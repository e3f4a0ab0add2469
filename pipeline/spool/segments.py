"""The append-only log of acknowledged batches."""

import contextlib
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import structlog

from ..batch import Batch
from ..counters import Counters
from ..files import make_folder, open_private, sync_folder, write_durably, write_through
from ..privacy.cipher import PLAIN, Cipher
from . import entry

log = structlog.get_logger()

_OFFSET_BITS = 32


def segment_of(address: int) -> int:
    return address >> _OFFSET_BITS


def _offset_of(address: int) -> int:
    return address & ((1 << _OFFSET_BITS) - 1)


class Segments:
    """Numbered files of entries. An entry's address is its file's number and its offset, and is never reused.

    `read`, and `entries` and `rewrite` of a sealed segment, may run beside `append`; the other methods need a lock.
    """

    def __init__(self, folder: Path, segment_size: int, after: int, counters: Counters, cipher: Cipher = PLAIN) -> None:
        """`after` is an address that was given out before, in case its segment is gone."""
        self._folder, self._segment_size, self._counters = make_folder(folder), segment_size, counters
        self._cipher = cipher
        for draft in folder.glob("*.draft"):
            draft.unlink()
        self.sizes = {int(path.stem): path.stat().st_size for path in sorted(folder.glob("*.spool"))}
        self.active = max([segment_of(after), *self.sizes]) + 1
        self._file: int | None = None
        self._opened_at = 0.0

    @property
    def size(self) -> int:
        return sum(self.sizes.copy().values())

    @property
    def next_address(self) -> int:
        return self.active << _OFFSET_BITS | self.sizes.get(self.active, 0)

    def append(self, chunks: list[bytes | memoryview]) -> int:
        """Write one encoded entry through to the disk, and return its address."""
        if self.sizes.get(self.active, 0) >= self._segment_size:
            self.seal()
        if self._file is None:
            self._file = open_private(self._path(self.active), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            self._opened_at, self.sizes[self.active] = time.monotonic(), 0
        address, size = self.next_address, sum(map(len, chunks))
        try:
            write_through(self._file, chunks)
            if not _offset_of(address):
                sync_folder(self._folder)
        except OSError:
            # After a failed fsync the file's state is anyone's guess, so nothing more goes into it.
            with contextlib.suppress(OSError):
                os.ftruncate(self._file, _offset_of(address))
            self.seal()
            raise
        self.sizes[self.active] += size
        return address

    def seal(self, older_than: float = 0) -> None:
        """Close the active segment, so that it can be deleted in its turn."""
        if self._file is not None and time.monotonic() - self._opened_at >= older_than:
            os.close(self._file)
            self._file = None
            self.active += 1

    def uncache(self, segment: int) -> None:
        """It will hardly be read again, and in a container the page cache counts against the memory limit."""
        if sys.platform == "linux":
            with contextlib.suppress(FileNotFoundError), self._path(segment).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def delete(self, segment: int) -> None:
        self._path(segment).unlink(missing_ok=True)
        del self.sizes[segment]

    def read(self, address: int) -> Batch | None:
        """The batch at `address`, or None, with a report, if it is damaged."""
        segment, offset = segment_of(address), _offset_of(address)
        try:
            return self._entry_at(segment, offset)[0]
        except (entry.Damaged, FileNotFoundError):
            self._report_damage(segment, offset)
            return None

    def scan(self, start: int) -> Iterator[tuple[int, Batch]]:
        """Every sound entry from `start` on. Damage is skipped, and a torn tail is cut off."""
        for segment in [number for number, size in self.sizes.items() if size and number >= segment_of(start)]:
            for offset, _, batch in self.entries(segment, _offset_of(start) if segment == segment_of(start) else 0):
                if len(batch):
                    yield segment << _OFFSET_BITS | offset, batch

    def entries(self, segment: int, offset: int = 0) -> Iterator[tuple[int, int, Batch]]:
        """The offset, size and batch of each sound entry. One that was erased is an empty batch."""
        while offset < self.sizes[segment]:
            try:
                batch, size = self._entry_at(segment, offset)
            except entry.Damaged:
                offset = self._skip(segment, offset)
            else:
                yield offset, size, batch
                offset += size

    def rewrite(self, segment: int, shorten: Callable[[Batch], Batch]) -> None:
        """Replace a sealed segment, whole or not at all. Each entry is padded to its old size, so addresses hold.

        Damaged stretches become zeros, since there is no telling what they hold.
        """
        old = self._path(segment).read_bytes()
        new = bytearray(len(old))
        for offset, size, batch in self.entries(segment):
            place = slice(offset, offset + size)
            if (rest := shorten(batch)) is batch:
                new[place] = memoryview(old)[place]
            else:
                # A view refuses an entry of another size, which would move those behind it.
                memoryview(new)[place] = b"".join(entry.encode(rest, self._cipher, padded_to=size))
        if new != old:
            write_durably(self._path(segment), [memoryview(new)[: self.sizes[segment]]])

    def _entry_at(self, segment: int, offset: int) -> tuple[Batch, int]:
        with self._path(segment).open("rb", buffering=0) as file:
            size = entry.size_of(os.pread(file.fileno(), entry.HEADER_SIZE, offset))
            return entry.decode(os.pread(file.fileno(), min(size, self.sizes[segment]), offset), self._cipher), size

    def _skip(self, segment: int, offset: int) -> int:
        """Where to read on after the unreadable entry at `offset`."""
        with self._path(segment).open("r+b") as file:
            with mmap.mmap(file.fileno(), 0) as content:
                following, header = content.find(entry.MAGIC, offset + 1), content[offset : offset + entry.HEADER_SIZE]
                unfinished = len(header) < entry.HEADER_SIZE or not any(header)
                if header.startswith(entry.MAGIC) and not unfinished:
                    unfinished = offset + entry.size_of(header) > len(content)
            if following < 0 and unfinished and segment == max(self.sizes):
                log.info("cut an unacknowledged write from the end of the spool", file=file.name, offset=offset)
                self.sizes[segment] = file.truncate(offset)
                return offset
        self._report_damage(segment, offset)
        return self.sizes[segment] if following < 0 else following

    def _report_damage(self, segment: int, offset: int) -> None:
        self._counters.add("damaged_spool_entries")
        log.error("a spool entry is damaged, and its records are lost", file=str(self._path(segment)), offset=offset)

    def _path(self, segment: int) -> Path:
        return self._folder / f"{segment:010d}.spool"
