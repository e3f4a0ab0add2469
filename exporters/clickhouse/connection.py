"""A client for the embedded engine or for a server. All that follows is the same for both."""

import logging
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.exceptions import DatabaseError

from ...migrations.clickhouse import migrate
from ...migrations.clickhouse.cluster import Cluster
from ...pipeline.errors import UserError
from .embedded import embedded_client
from .settings import ClickHouseSettings

# The driver logs each failure that it also raises.
logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)

_WRONG_CREDENTIALS = {192, 193, 194, 516}
# An insert is acknowledged only once the shards have it, and a subquery sees every shard.
_ON_A_CLUSTER = {"distributed_foreground_insert": 1, "distributed_product_mode": "global"}


def connect(settings: ClickHouseSettings, data_dir: Path) -> Any:
    """A client whose database exists and is migrated."""
    url = urlsplit(settings.endpoint.get_secret_value() if settings.endpoint else "")
    database = settings.database or unquote(url.path.strip("/")) or "spanmill"
    try:
        client = _server(settings) if settings.endpoint else embedded_client(settings, data_dir)
    except DatabaseError as error:
        if error.code in _WRONG_CREDENTIALS:
            raise UserError(f"ClickHouse at {url.hostname} refused the user name or password. Correct them.") from None
        raise
    cluster = Cluster(settings.cluster_name)
    try:
        for name, value in _ON_A_CLUSTER.items() if cluster.name else ():
            client.set_client_setting(name, value)
        if not client.command(f"EXISTS DATABASE {quote_identifier(database)}"):
            client.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(database)}{cluster.on}")
        client.database = database
        migrate(client, cluster)
    except BaseException:
        client.close()
        raise
    return client


def _server(settings: ClickHouseSettings) -> Any:
    assert settings.endpoint
    url = urlsplit(settings.endpoint.get_secret_value())
    return clickhouse_connect.get_client(
        interface=url.scheme,
        host=url.hostname,
        port=url.port or 0,
        username=settings.username or unquote(url.username or "default"),
        password=settings.password.get_secret_value() if settings.password else unquote(url.password or ""),
        compress=settings.compress != "none" and settings.compress,
        connect_timeout=3,
        send_receive_timeout=max(1, round(settings.timeout)),
        autogenerate_session_id=False,
    )


def encoded(rows: pa.Table, settings: ClickHouseSettings) -> Any:
    """For `raw_insert`. The driver's `insert_arrow` hands each small buffer to a thread pool, at a third more CPU."""
    compression = settings.compress if settings.endpoint and settings.compress != "none" else None
    options, sink = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, rows.schema, options=options) as writer:
        writer.write(rows)
    # With bytes the statement goes in the body. Otherwise it goes in the URL, which is escaped slowly, three times.
    return sink.getvalue().to_pybytes() if settings.endpoint else sink.getvalue()


def read_schema(client: Any) -> dict[str, dict[str, str]]:
    """The columns that can be written, and their types, of each table `stored_NAME`, by NAME."""
    query = """
        SELECT substring(table, 8), name, type FROM system.columns
        WHERE database = currentDatabase() AND startsWith(table, 'stored_') AND default_kind IN ('', 'DEFAULT')
        ORDER BY table, position
    """
    schema: dict[str, dict[str, str]] = {}
    for table, name, stored_type in client.query(query).result_rows:
        schema.setdefault(table, {})[name] = stored_type
    return schema
