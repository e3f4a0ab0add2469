"""Protobuf requests to a batch. A bad record is refused or repaired alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from ..batch import NO_TRACE, Batch, Signal
from ..counters import Counters
from ..errors import BadRequest
from ..texts import Texts
from ..traces import has_believable_times
from .any_value import UNREADABLE
from .tables import read_requests


def decode(signal: Signal, bodies: Sequence[bytes], counters: Counters | None = None) -> Batch:
    """Raises `BadRequest` if any body is not such a request."""
    decoder = Decoder(signal, counters or Counters(), sum(map(len, bodies)))
    decoder.add(bodies)
    return decoder.finish()


class Decoder:
    """Makes one batch of requests that are added a few at a time. They are numbered in that order."""

    def __init__(self, signal: Signal, counters: Counters, expected_size: int) -> None:
        self._signal, self._counters = signal, counters
        self._texts = Texts(room=expected_size)
        self._parts: list[Batch] = []
        self._requests = 0

    def add(self, bodies: Sequence[bytes]) -> None:
        """Takes three times their size in memory. Raises `BadRequest`, having added none, if any is no such request."""
        try:
            part = read_requests(self._signal, bodies, self._texts, self._counters)
        except (ValueError, DecodeError) as error:
            cause = str(error).removeprefix("failed to decode Protobuf message: ")
            raise BadRequest(f"the body is cut short or is not an OTLP {self._signal.name} request: {cause}") from error
        self._parts.append(part.having(request=part.records["request"] + self._requests))
        self._requests += len(bodies)

    def finish(self) -> Batch:
        """Call it once, after at least one `add`."""
        parts, self._parts = self._parts, []
        batch = (parts.pop() if len(parts) == 1 else Batch.join(self._texts, parts)).deduplicate()
        return _without_bad_records(_with_valid_utf8(batch, self._counters), self._signal, self._counters)


def _with_valid_utf8(batch: Batch, counters: Counters) -> Batch:
    try:
        batch.texts.array.cast(pa.large_string())
    except pa.ArrowInvalid:
        raw = batch.texts.array.to_pylist()
        valid = [text.decode(errors="replace").encode() for text in raw]
        counters.add("faults", sum(map(bytes.__ne__, raw, valid)), fault="invalid UTF-8")
        return replace(batch, texts=Texts(pa.array(valid, pa.large_binary())))
    return batch


def _without_bad_records(batch: Batch, signal: Signal, counters: Counters) -> Batch:
    unreadable = np.zeros(len(batch), bool)
    unreadable[batch.attributes["record"][batch.attributes["type"] == UNREADABLE]] = True
    batch = batch.refuse(unreadable, "a value is damaged or nested too deeply")
    if signal == Signal.traces:
        batch = batch.refuse(batch.records["trace_id"] == np.void(NO_TRACE), "the trace id is not 16 non-zero bytes")
        batch = batch.refuse(batch.records["span_id"] == 0, "the span id is not 8 non-zero bytes")
        counters.add("faults", (~has_believable_times(batch.records)).sum(), fault="unbelievable times")
    return batch
