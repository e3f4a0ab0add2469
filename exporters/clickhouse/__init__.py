"""Stores scalars, and payloads unless MongoDB does, in ClickHouse."""

from functools import partial
from typing import Any

import structlog
from clickhouse_connect.driver.exceptions import DatabaseError

from ...migrations.clickhouse import Facts
from ...migrations.facts import check_payload_key, check_pii_key, update
from ...pipeline.batch import Batch
from ...pipeline.components import Context
from ...pipeline.errors import Rejected
from ...pipeline.privacy.gate import Gate
from ...pipeline.privacy.safeguards import Safeguards
from ...pipeline.turns import room, turn
from .connection import connect, encoded
from .embedded import let_merges_yield
from .erasure import ClickHouseErasure
from .retention import Sweeper, periods, set_retention
from .rows import Schema, stored_tables
from .settings import ClickHouseSettings

log = structlog.get_logger()

# Parse, type, range and constraint errors. With any other, the fault is not in the rows, and they are retried.
_BAD_DATA = {6, 26, 27, 38, 41, 53, 69, 70, 72, 117, 128, 131, 321, 349, 395, 407, 469, 691}
_NO_SUCH_TABLE_OR_DATABASE = {60, 81}
# Merges and FINAL remove resent rows, so an insert need not look for them. It is too small to gain from threads.
_INSERTING = {"optimize_on_insert": 0, "max_threads": 1}


class ClickHouseExporter:
    Config = ClickHouseSettings
    honours_tombstones = True

    def __init__(self, config: ClickHouseSettings, context: Context) -> None:
        self._config, self._context = config, context
        self._with_payloads = "mongodb" not in context.neighbours if config.payloads is None else config.payloads
        self._safeguards: Safeguards = context.shared["safeguards"]
        # Each insert makes a part, and the embedded engine merges those on our own CPU.
        self.batch_size = None if config.endpoint else 20 * 2**20
        self._client: Any = None
        self._gate: Gate | None = None
        self._sweeper: Sweeper | None = None
        self._schema: Schema = {}
        try:
            self._gate = self._connect()
        except DatabaseError as error:
            if not config.endpoint:
                raise
            log.warning("ClickHouse is not reachable; spooling until it is", exporter=context.id, error=str(error))

    def _connect(self) -> Gate:
        new_client, retention = partial(connect, self._config, self._context.data_dir), self._safeguards.retention
        client = new_client()
        try:
            client.set_client_setting("async_insert", 0)
            facts, erasure = Facts(client), ClickHouseErasure(client, self._config)
            check_pii_key("ClickHouse", facts, self._context.shared.get("pii_key_fingerprint"))
            check_payload_key("ClickHouse", facts, self._safeguards.cipher)
            update(facts, "payload_store", "mongodb" if "mongodb" in self._context.neighbours else "")
            set_retention(client, self._config, erasure.schema, retention)
            gate, shortest = Gate(self._safeguards, erasure), min(periods(client).values(), default=0)
        except BaseException:
            client.close()
            raise
        self._client, self._schema = client, erasure.schema
        if not self._config.endpoint:
            let_merges_yield()
        if shortest:
            self._sweeper = Sweeper(new_client, self._config, shortest)
        return gate

    def export(self, batch: Batch) -> None:
        self._gate = self._gate or self._connect()
        try:
            self._gate.let_through(batch, self._write)
        except DatabaseError as error:
            if error.code in _NO_SUCH_TABLE_OR_DATABASE:
                self.close()  # The next attempt connects anew, which makes what is missing.
            raise

    def _write(self, batch: Batch) -> None:
        with room(), turn():
            tables = stored_tables(batch, self._schema, self._with_payloads, self._safeguards.cipher)
            inserts = [(table, rows.column_names, encoded(rows, self._config)) for table, rows in tables]
        while inserts:
            table, columns, block = inserts.pop(0)  # Each is let go once it is sent.
            try:
                self._client.raw_insert(table, columns, block, _INSERTING, fmt="Arrow")
            except DatabaseError as error:
                if error.code in _BAD_DATA:
                    # The server's own message may quote the row.
                    raise Rejected(f"ClickHouse refused rows of {table}: {error.name} (code {error.code})") from None
                raise

    def close(self) -> None:
        if self._sweeper:
            self._sweeper.stop()
        if self._client is not None:
            self._client.close()
        self._client = self._gate = self._sweeper = None
