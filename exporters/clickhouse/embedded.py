"""The engine inside this process, set up to share a small machine."""

import contextlib
import os
from pathlib import Path
from typing import Any

import clickhouse_connect

from ...pipeline.errors import UserError
from ...pipeline.files import make_folder
from .settings import ClickHouseSettings

# The engine's defaults assume that it has a large machine to itself. A merge takes about 5 MB for each part,
# and less if it goes column by column. Statistics of columns would take a fifth of its CPU.
_CONFIG = """<clickhouse>
    <max_server_memory_usage>{max_memory}</max_server_memory_usage>
    <mark_cache_size>33554432</mark_cache_size>
    <index_mark_cache_size>8388608</index_mark_cache_size>
    <background_pool_size>1</background_pool_size>
    <background_merges_mutations_concurrency_ratio>32</background_merges_mutations_concurrency_ratio>
    <background_schedule_pool_size>4</background_schedule_pool_size>
    <merge_tree>
        <auto_statistics_types></auto_statistics_types>
        <max_parts_to_merge_at_once>12</max_parts_to_merge_at_once>
        <vertical_merge_algorithm_min_rows_to_activate>1</vertical_merge_algorithm_min_rows_to_activate>
    </merge_tree>
</clickhouse>
"""
_NICENESS_OF_MERGES = 10
"""That is a tenth of a contested core, so they never stand still."""


def embedded_client(settings: ClickHouseSettings, data_dir: Path) -> Any:
    if settings.cluster_name:
        raise UserError(
            "`cluster_name` needs a server. Set the clickhouse exporter's `endpoint` to one of the cluster's."
        )
    config_file = make_folder(data_dir) / "clickhouse.xml"
    config_file.write_text(_CONFIG.format(max_memory=settings.max_memory_mib * 2**20))
    options = {"config-file": str(config_file)}
    return clickhouse_connect.get_client(interface="chdb", path=str(data_dir / "clickhouse"), chdb_options=options)


def let_merges_yield() -> None:
    """Merges can wait for a burst to pass, and senders cannot. Call it once there are tables. Only Linux has a way.

    The engine's own `os_threads_nice_value_merge_mutate` does nothing without the capability CAP_SYS_NICE.
    """
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended, or is nicer than that already.
            if name.read_text() == "MergeMutate\n":
                os.setpriority(os.PRIO_PROCESS, int(name.parent.name), _NICENESS_OF_MERGES)
