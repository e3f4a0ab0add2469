"""Sends a batch as several requests, none of them twice."""

from typing import Protocol

import numpy as np
import structlog

from ...pipeline.batch import Batch, Signal
from ...pipeline.components import Context
from ...pipeline.otlp.encode import fresh_requests
from ...pipeline.stage import halve_records
from ...pipeline.table import mix
from ...pipeline.texts import Column

log = structlog.get_logger()


class Client(Protocol):
    def encode(self, batch: Batch, signal: Signal) -> bytes: ...

    def send(self, signal: Signal, body: bytes) -> int:
        """How many records the backend left out of a request that it took. Raises `Busy` or `Rejected`."""
        ...

    def close(self) -> None: ...


class Sender:
    """After a failure the batch comes again, whole or in halves. What the backend has taken by then is skipped."""

    def __init__(self, context: Context, largest_request: int) -> None:
        self._context, self._largest = context, largest_request
        self._taken = np.zeros(0, np.uint64)
        self._has_warned = False

    def send(self, batch: Batch, client: Client) -> None:
        if len(self._taken):
            batch = batch.having(fresh=batch.records["fresh"] & ~np.isin(_identities(batch), self._taken))
        for signal, part in fresh_requests(batch, self._largest * 3 // 4):
            self._send_part(part, signal, client)

    def _send_part(self, part: Batch, signal: Signal, client: Client) -> None:
        body = client.encode(part, signal)
        if len(body) > self._largest and len(part) > 1:
            for half in halve_records(part):
                self._send_part(half, signal, client)
            return
        refused = min(client.send(signal, body), len(part))
        self._taken = np.append(self._taken, _identities(part))
        self._context.counters.add("records_refused_by_backend", refused, exporter=self._context.id)
        if refused and not self._has_warned:
            self._has_warned = True
            log.warning("a backend took a request but not all of its records", exporter=self._context.id)

    def finish(self, batch: Batch) -> None:
        """All of this batch has been sent, so it will not come again."""
        self._taken = self._taken[~np.isin(self._taken, _identities(batch))]


def _identities(batch: Batch) -> Column:
    return mix(batch.records["trace_id"], batch.records["signal"], batch.records["record_id"])
