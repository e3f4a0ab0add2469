"""Reads the stores that a config writes to."""

import contextlib
import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from clickhouse_connect.driver.exceptions import DatabaseError

from ..exporters.clickhouse.connection import connect, read_schema
from ..exporters.clickhouse.retention import sweep
from ..exporters.clickhouse.settings import ClickHouseSettings
from ..exporters.mongodb.connection import open_database
from ..exporters.mongodb.documents import payloads_in
from ..exporters.mongodb.retention import unexpired
from ..exporters.sealing import payload_name, under_every_digest
from ..migrations.clickhouse import Facts
from ..migrations.facts import latest
from ..pipeline.config.load import Config, Declared, load_config
from ..pipeline.errors import UserError
from ..pipeline.privacy.audit import AuditLog
from ..pipeline.privacy.cipher import Cipher

_PATIENT = {"timeout": 3600}
"""A mutation, or a search through every payload, takes far longer than an insert."""
_FREE_BYTES_A_THREAD = 256 * 2**20
"""The embedded engine would want 1 GiB, and so answer with one thread under its default limit."""


class Store:
    """Safe to share between threads. Values go into a query as parameters, `{name:Type}`, never as text."""

    def __init__(self, config: Config, data_dir: Path) -> None:
        """`config` need have only its exporters: importing the other components takes longer than most questions."""
        self._given, self.data_dir = config, data_dir
        if not (clickhouse := config.first("exporters", "clickhouse")):
            raise UserError(f"{config.path} has no clickhouse exporter, so there is no store to read.")
        self.settings: ClickHouseSettings = clickhouse.settings
        mongodb = config.first("exporters", "mongodb")
        self.mongodb = open_database(mongodb.settings) if mongodb else None
        self.cipher, self.audit = Cipher(config.service.encryption), AuditLog(data_dir)
        self._client: Any = None
        self._connecting = threading.Lock()

    @cached_property
    def config(self) -> Config:
        return self._given if "processors" in self._given.components else load_config(self._given.path)

    @property
    def clickhouse(self) -> Any:
        with self._connecting:
            if self._client is None:
                self._client = self.new_client()
                # No writer may have run since rows expired. A server may refuse a reader this, and has its TTL.
                with contextlib.suppress(*[DatabaseError] if self.settings.endpoint else []):
                    sweep(self._client, self.settings, from_disk=not self.settings.endpoint)
            return self._client

    def new_client(self) -> Any:
        client = connect(self.settings, self.data_dir)
        if not self.settings.endpoint:
            client.set_client_setting("max_threads_min_free_memory_per_thread", _FREE_BYTES_A_THREAD)
        return client

    @property
    def content_is_searchable(self) -> bool:
        """Not while this config, or the store's latest writer, encrypts payloads."""
        return not (self.cipher.key_id or latest(Facts(self.clickhouse), "payload_key"))

    @cached_property
    def schema(self) -> dict[str, dict[str, str]]:
        return read_schema(self.clickhouse)

    def rows(self, query: str, **parameters: Any) -> list[dict[str, Any]]:
        """Times come back in UTC, and must go in with a time zone."""
        return list(self.clickhouse.query(query, parameters, tz_mode="aware").named_results())

    def columns(self, query: str, **parameters: Any) -> pa.Table:
        return self.clickhouse.query_arrow(query, parameters, use_strings=True)

    def payloads(self, trace_id: str) -> dict[int, bytes]:
        """A trace's payloads by digest, from whichever store has them. With encryption, each has several digests."""
        return self.payloads_of([trace_id])

    def payloads_of(self, trace_ids: list[str], digests: list[int] | None = None) -> dict[int, bytes]:
        """The same for several traces at once; with `digests`, only those."""
        self.audit.record("read", trace_ids=trace_ids)
        query = "SELECT trace_id, digest, text FROM stored_payloads WHERE trace_id IN {ids:Array(String)}"
        wanted: dict[str, Any] = {"trace_id": {"$in": trace_ids}}
        if digests is not None:
            query += " AND digest IN {digests:Array(UInt64)}"
            wanted["digest"] = {"$in": [f"{digest:016x}" for digest in digests]}
        stored = self.columns(query, ids=trace_ids, digests=digests or [])
        names = map(payload_name, stored["trace_id"].to_pylist(), found_digests := stored["digest"].to_pylist())
        texts = map(self.cipher.open, stored["text"].cast(pa.large_binary()).to_pylist(), map(str.encode, names))
        found = dict(zip(found_digests, texts, strict=True))
        if self.mongodb is not None:
            found |= payloads_in(self.mongodb.payloads.find(wanted | unexpired(self.mongodb)), self.cipher)
        return under_every_digest(found, self.cipher)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
        if self.mongodb is not None:
            self.mongodb.client.close()


def open_all(config: Config, data_dir: Path, stack: contextlib.ExitStack) -> Iterator[tuple[Declared, Any]]:
    """Every store that a config writes to, with a ClickHouse client or a MongoDB database that `stack` closes."""
    for declared in config.components["exporters"].values():
        if declared.type == "clickhouse":
            yield declared, stack.enter_context(connect(declared.settings.model_copy(update=_PATIENT), data_dir))
        elif declared.type == "mongodb":
            database = open_database(declared.settings.model_copy(update=_PATIENT))
            stack.callback(database.client.close)
            yield declared, database
