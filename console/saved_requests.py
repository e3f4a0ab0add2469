"""Finds the requests in files: OTLP as protobuf or JSON, or the event lines that the `jsonl` receiver reads."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ..pipeline.batch import Signal
from ..pipeline.components import Request
from ..pipeline.errors import BadRequest, TooLarge, UserError
from ..pipeline.intake import LARGEST_REQUEST
from ..pipeline.otlp.signal_of import signal_of
from ..receivers.jsonl import is_envelope, to_requests

SUFFIXES = (".pb", ".json", ".jsonl")
_LINES_TO_FIND_AN_ENVELOPE = 10
_FIRST_KEY = re.compile(rb'"resource_?(spans|logs|metrics)"\s*:', re.IGNORECASE)
_SIGNALS = {b"spans": Signal.traces, b"logs": Signal.logs, b"metrics": Signal.metrics}


class NotOtlp(BadRequest):
    pass


class Saved(NamedTuple):
    place: str
    """The file, and the line if it holds several requests."""
    request: Request | BadRequest
    position: int
    """How many of the file's bytes have been read."""


def files_in(paths: list[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was named rather than found in a folder."""
    for path in paths:
        if path.is_dir():
            yield from ((found, False) for found in sorted(path.rglob("*")) if found.is_file())
        elif path.exists():
            yield path, True
        else:
            raise UserError(f"{path} does not exist.")


def requests_in(path: Path) -> Iterator[Saved]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix not in SUFFIXES:
            raise NotOtlp(f"its name does not end in {', '.join(SUFFIXES)}")
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            for line, request in _protobuf(path, file) if suffix == ".pb" else _json(file):
                yield Saved(f"{path}:{line}" if line else str(path), request, raw.tell() if raw.seekable() else 0)
    except BadRequest as error:
        yield Saved(str(path), error, 0)
    except (OSError, EOFError, zlib.error) as error:
        yield Saved(str(path), BadRequest(getattr(error, "strerror", None) or str(error)), 0)


def _protobuf(path: Path, file: io.BufferedIOBase) -> Iterator[tuple[int, Request | BadRequest]]:
    body = _within_limit(file.read(LARGEST_REQUEST + 1))
    signal = signal_of(body)
    if signal is None:
        signal = next((each for each in Signal if each.name in path.name), Signal.traces)
    yield 0, Request(signal, body)


def _json(file: io.BufferedIOBase) -> Iterator[tuple[int, Request | BadRequest]]:
    utf16 = file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")  # type: ignore[attr-defined]
    text = io.TextIOWrapper(file, "utf-16" if utf16 else "utf-8-sig", errors="replace")  # type: ignore[arg-type]
    lines = iter(lambda: text.readline(LARGEST_REQUEST + 1), "")
    opening: list[str] = []
    for line in islice(lines, _LINES_TO_FIND_AN_ENVELOPE):
        opening.append(line)
        if '"surface"' in line and is_envelope(line.encode()):
            yield from to_requests(map(str.encode, chain(opening, lines)))
            return
        if _FIRST_KEY.search(line.encode()):
            break
    is_otlp = bool(opening and _FIRST_KEY.search(opening[-1].encode()))
    yield from _otlp_json(enumerate(chain(opening, lines), 1), is_otlp)


def _otlp_json(lines: Iterator[tuple[int, str]], is_otlp: bool) -> Iterator[tuple[int, Request | BadRequest]]:
    """Requests one a line, or pretty-printed: then one begins at each line that is just a brace.

    In a file that `is_otlp`, a first line that is cut short, or is a comment, costs only itself.
    """
    is_first = True
    for number, line in lines:
        if not line.strip():
            continue
        is_pretty = line.rstrip()[-1] in "{[" and (line.strip() in "{[" or is_first)
        body = _within_limit((_pretty_document(line, lines) if is_pretty else line).encode())
        if key := _FIRST_KEY.search(body):
            is_otlp = True
            yield number, Request(_SIGNALS[key[1].lower()], body, "json")
        elif not is_otlp:
            raise NotOtlp("it has no resourceSpans or resourceLogs")
        else:
            yield number, BadRequest("the line has no resourceSpans or resourceLogs")
        is_first = False


def _pretty_document(opening: str, lines: Iterator[tuple[int, str]]) -> str:
    """It ends at a closing bracket as deep as its opening one. Without indentation, only the file's end tells."""
    indent = opening[: len(opening) - len(opening.lstrip())]
    closing = indent + ("]" if opening.lstrip()[0] == "[" else "}")
    document, size = [opening], len(opening)
    for _, line in lines:
        document.append(line)
        size += len(line)
        if size > LARGEST_REQUEST or (line.rstrip() == closing and document[1][:1].isspace()):
            break
    return "".join(document)


def _within_limit(body: bytes) -> bytes:
    if len(body) > LARGEST_REQUEST:
        raise TooLarge(f"a request is larger than {LARGEST_REQUEST // 2**20} MiB")
    return body
