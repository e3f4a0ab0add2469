"""Follows files of envelopes, and saves its place in them once their spans are acknowledged."""

import os
import threading
from collections import Counter
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import msgspec
import structlog
from pydantic import Field

from ...pipeline.components import Context, Request, Submit
from ...pipeline.errors import BadRequest, Busy, TooLarge, UserError
from ...pipeline.files import make_folder, write_durably
from ...pipeline.settings import Duration, Settings
from ...pipeline.stage import without_message
from .envelope import BadLine
from .files import LONGEST_LINE, Followed, find_files
from .spans import Converter

log = structlog.get_logger()

_READ_AT_ONCE = 2 * 2**20
_PAUSE_AFTER_ERROR = 5.0


class _Stopped(Exception):
    pass


class JsonLinesReceiver:
    class Config(Settings):
        include: list[str] = Field(min_length=1)
        """The files to follow, as glob patterns. A new file is read from its beginning."""
        poll_interval: Annotated[Duration, Field(gt=0)] = 0.2
        """How often to look for new lines and new files."""
        pair_timeout: Duration = 3600
        """How long a `start` waits for its `complete`, before it is stored as an unfinished span."""
        service_name: str = ""
        """The service of envelopes that have no `service.name` of their own."""

    def __init__(self, config: Config, context: Context) -> None:
        self._config, self._counters = config, context.counters
        self._patterns = [os.path.expanduser(pattern) for pattern in config.include]  # noqa: PTH111
        self._offsets_path = context.data_dir / "offsets" / f"{quote(context.id, safe='')}.json"
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, submit: Submit) -> None:
        self._submit = submit
        self._load()
        self._thread = threading.Thread(target=self._run, name="jsonl", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _load(self) -> None:
        """Go back to what was last acknowledged."""
        self._converter = Converter(self._config.service_name)
        self._read_as: dict[Followed, tuple[int, int]] = {}
        """Each file's size and time of change when it last had nothing new."""
        self._saved = self._offsets_path.read_bytes() if self._offsets_path.exists() else b"[]"
        try:
            self._files = msgspec.json.decode(self._saved, type=list[Followed])
        except msgspec.DecodeError as error:
            raise UserError(f"{self._offsets_path} is damaged; delete it to read the files from the start") from error
        self._starts_to_reread = {followed: followed.waiting for followed in self._files}

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                if not self._poll():
                    self._stopping.wait(self._config.poll_interval)
            except _Stopped:
                return
            except Exception as error:
                cause = str(error) if isinstance(error, BadRequest | OSError) else without_message(error)
                log.error("envelopes could not be taken in, and will be read again", error=cause)
                self._stopping.wait(_PAUSE_AFTER_ERROR)
                self._load()

    def _poll(self) -> bool:
        """Whether there was anything new."""
        found = find_files(self._patterns, self._files)
        self._files = [followed for followed, _ in found]
        self._read_as = {followed: self._read_as[followed] for followed in self._files if followed in self._read_as}
        progressed = False
        for followed, status in found:
            state = status.st_size, status.st_ctime_ns
            if self._read_as.get(followed) != state:
                # One file at a time: after a rotation, a start may be in one file and its end in the next.
                if progressed := self._read(followed):
                    break
                self._read_as[followed] = state
        if not progressed:
            self._converter.give_up(self._config.pair_timeout)
        for request in self._converter.requests():
            self._send(request)
        self._save()
        return progressed

    def _read(self, followed: Followed) -> bool:
        try:
            with Path(followed.path).open("rb") as file:
                if os.fstat(file.fileno()).st_ino != followed.inode:
                    return True  # It was rotated just now.
                if not followed.is_continued_by(file):
                    followed.offset = 0
                    self._starts_to_reread.pop(followed, None)
                starts = self._starts_to_reread.get(followed, ())
                lines: list[tuple[int, bytes | None]] = [(file.seek(at), file.readline(LONGEST_LINE)) for at in starts]
                lines += followed.lines(file, _READ_AT_ONCE)
        except OSError as error:
            log.warning("a file cannot be read", file=followed.path, error=error.strerror)
            return False
        self._starts_to_reread.pop(followed, None)
        self._convert(followed, lines)
        return bool(lines)

    def _convert(self, followed: Followed, lines: list[tuple[int, bytes | None]]) -> None:
        bad_lines = Counter[str]()
        for offset, line in lines:
            try:
                if line is None:
                    raise BadLine(f"longer than {LONGEST_LINE // 2**20} MiB")
                self._converter.add(line, (followed, offset))
            except BadLine as error:
                bad_lines[str(error)] += 1
        for reason, count in bad_lines.items():
            self._counters.add("bad_lines", count, reason=reason)
            log.warning("lines were skipped", file=followed.path, lines=count, reason=reason)

    def _send(self, request: Request) -> None:
        while True:
            try:
                self._submit(request).result()
                return
            except TooLarge:
                self._counters.add("bad_lines", reason="too large as OTLP")  # Such a request holds one span.
                return
            except Busy as busy:
                if self._stopping.wait(busy.retry_after):
                    raise _Stopped from None

    def _save(self) -> None:
        for followed in self._files:
            followed.waiting = list(self._starts_to_reread.get(followed, ()))
        for followed, offset in self._converter.waiting_places:
            followed.waiting.append(offset)
        if (state := msgspec.json.encode(self._files)) != self._saved:
            make_folder(self._offsets_path.parent)
            write_durably(self._offsets_path, [state])
            self._saved = state
