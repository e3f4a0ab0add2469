"""What a receiver, processor or exporter must be. There is no base class to inherit.

A component is a class named by an entry point in `spanmill.receivers`, `spanmill.processors` or
`spanmill.exporters`. It has a `Config` attribute, a `Settings` type, and is built as
`Component(config, context)`. It raises `UserError` there if it cannot work as configured. One instance
serves every pipeline that names it, and is never called from two threads at once. If it has a
`close()` method, that is called last.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from .batch import Batch, Signal
from .counters import Counters


@dataclass(frozen=True)
class Context:
    id: str
    """The component's name in the config, such as `file/archive`."""
    data_dir: Path
    counters: Counters = field(default_factory=Counters)
    neighbours: frozenset[str] = frozenset()
    """The types of the components that share a pipeline with this one."""
    shared: dict[str, Any] = field(default_factory=dict)
    """Facts that one component leaves for others. Processors are built before exporters."""


class Request(NamedTuple):
    """An OTLP export request, already decompressed."""

    signal: Signal
    body: bytes
    encoding: Literal["protobuf", "json"] = "protobuf"


class Receipt(NamedTuple):
    accepted: int
    refused: Mapping[str, int]
    """The number of records not taken, by reason."""


class Submit(Protocol):
    def __call__(self, request: Request, /) -> Future[Receipt]:
        """Resolves once the request is redacted and on disk, or fails with `BadRequest` or `Busy`."""
        ...


@runtime_checkable
class Receiver(Protocol):
    def start(self, submit: Submit) -> None:
        """Return once listening."""

    def stop(self) -> None:
        """Take nothing new and finish answering. Safe before `start`, and twice."""


@runtime_checkable
class SpanProcessor(Protocol):
    """Works on spans and logs one by one, so the result cannot depend on how they were batched.

    Those that stand before the first trace processor run before anything touches the disk. One that
    sets `before_spool = True` may stand nowhere else.
    """

    def process(self, batch: Batch) -> Batch: ...


@runtime_checkable
class TraceProcessor(Protocol):
    """Works on whole traces, laid out as `traces.py` says, and again on all of a trace when it grows."""

    def process_traces(self, batch: Batch) -> Batch: ...


@runtime_checkable
class Exporter(Protocol):
    """Gets every released trace's derived rows, and the records of those that are kept.

    Records that are not `fresh` were sent before: an exporter that appends must skip them, and one that
    replaces rows by version may write them again. After a crash a batch may come twice.
    One that does better with larger batches sets `batch_size`, in bytes. A pipeline releases at the smallest.
    """

    def export(self, batch: Batch) -> None:
        """Return only once the write is durable. Raise `Rejected` if trying again cannot help.

        The errors that mark a bug, such as `KeyError` and `ValueError`, count as that if an empty batch
        sets off none. Any other is retried.
        """
