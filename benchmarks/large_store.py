"""A large embedded store, for timing what reads it.

It is 200 runs of the test workload, copied under new ids over some days, with a response id for every model call. As
under the `production` config, only the newest copies keep their payloads. Two more runs have 5,000 spans each.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from support.sample_runs import long_run
from support.servers import wait_until
from support.sidecar import Daemon, InProcess
from support.workload import Workload

SHARE_WITH_PAYLOADS, COPIES_AN_INSERT, LONG_RUN = 0.02, 100, 5000
LONG_RUNS = [f"{trace:032x}" for trace in (LONG_RUN, LONG_RUN + 1)]


@contextlib.contextmanager
def daemon_on_a_large_store(description):
    """As the command line asks for it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--spans", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=30, help="over how many the spans are spread")
    parser.add_argument("--folder", type=Path, help="keep the store here, and use it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "data").exists():
            fill(folder, options.spans, options.days)
        with Daemon(folder) as daemon:
            wait_until(lambda: not daemon.value("SELECT count() FROM system.merges"), 120, "the engine's merges")
            yield daemon


def fill(folder, spans, days):
    with InProcess(folder) as sidecar:
        workload = Workload(200)
        sidecar.send(*workload.spans)
        sidecar.flush()
        client, copies = sidecar.store.clickhouse, spans // len(workload.spans)
        for table in ("payloads", "records", "calls", "edges", "findings", "traces"):
            client.command(f"CREATE TABLE seed ENGINE = Memory AS SELECT * FROM stored_{table}")
            moved = f"toIntervalSecond(intDiv(number * {days * 86400}, {copies}))"
            changed = {
                "trace_id": "lower(hex(sipHash128(trace_id, number)))",
                "response_id": "if(kind = 'model', concat('resp_', hex(sipHash64(span_id, number))), '')",
                **{name: f"{name} - {moved}" for name in ("start", "end", "trace_start")},
            }
            replaced = ", ".join(
                f"{new} AS {name}" for name, new in changed.items() if name in sidecar.store.schema[table]
            )
            last = copies * (SHARE_WITH_PAYLOADS if table == "payloads" else 1)
            for first in range(1, int(last), COPIES_AN_INSERT):
                count = min(COPIES_AN_INSERT, copies - first)
                copied = f"SELECT seed.* REPLACE ({replaced}) FROM numbers({first}, {count}) AS n, seed"
                client.command(f"INSERT INTO stored_{table} {copied}")
            client.command("DROP TABLE seed")
        for trace_id in LONG_RUNS:
            sidecar.send(*long_run(LONG_RUN, trace=int(trace_id, 16)))
        sidecar.flush()
