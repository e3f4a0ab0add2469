"""Spans a second until they can be queried, against MLflow and Phoenix: make bench-servers

Each server starts empty, on its default store, and gets the same workload over OTLP/HTTP in requests of 512 spans. The
clock runs from the first byte sent until the last span is in the store. The others get a warm-up that is not timed.
Each gets about half a minute of work: over a second or two, MLflow's rate varies by half from one try to the next.
"""

import argparse
import contextlib
import random
import sqlite3
import statistics
import tempfile
import time
from functools import partial

import inputs
import psutil
from contenders import check_totals, wait_until_drained

from support.load import deliver, http_client
from support.servers import Server, wait_until
from support.shared import ROOT
from support.sidecar import Daemon

TOOLS = ROOT / ".tools"
PROTOBUF = {"Content_Type": "application/x-protobuf"}
SPANMILL_RUNS = {"agent": 30_000, "lean": 100_000}
"""A run has about 16 spans."""


class Peer(Server):
    """A server that keeps its spans in a SQLite table of that name."""

    database: str
    runs: int

    def send(self, load, clients):
        wanted = self.stored() + load.spans
        client = http_client(f"127.0.0.1:{self.port}", **PROTOBUF, x_mlflow_experiment_id="0")
        started = time.monotonic()
        deliver(lambda: client, load.bodies, clients)
        wait_until(lambda: self.stored() >= wanted, 120, "the last span to be stored")
        return load.spans / (time.monotonic() - started)

    def stored(self):
        with contextlib.closing(sqlite3.connect(f"file:{self.folder / self.database}?mode=ro", 60, uri=True)) as store:
            return store.execute("SELECT count(*) FROM spans").fetchone()[0]

    def kill(self):
        for worker in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
        super().kill()


class MLflow(Peer):
    database = "mlflow.db"
    runs = 2000

    def command(self):
        offline = ("MLFLOW_DISABLE_TELEMETRY=true", "DO_NOT_TRACK=true", "MLFLOW_MODEL_CATALOG_URI=")
        return [
            # Its job runners have no part in storing spans, and would take CPU from it.
            *("env", "-C", self.folder, *offline, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false"),
            *(TOOLS / "mlflow/bin/mlflow", "server", "--host", "127.0.0.1", "--port", self.port),
            *("--backend-store-uri", f"sqlite:///{self.folder / self.database}"),
        ]


class Phoenix(Peer):
    database = "phoenix.db"
    runs = 300
    # Its gRPC port is not used here, and no setting keeps it from listening on every interface.
    _WITHOUT_GRPC = """
import phoenix.server.app as app, phoenix.server.main
app.GrpcServer = lambda *args, real=app.GrpcServer, **options: real(*args, **options | {"disabled": True})
phoenix.server.main.main()
"""

    def command(self):
        return [
            *("env", "-C", self.folder, "PHOENIX_TELEMETRY_ENABLED=false", "PHOENIX_ALLOW_EXTERNAL_RESOURCES=false"),
            *(f"PHOENIX_WORKING_DIR={self.folder}", "PHOENIX_HOST=127.0.0.1", f"PHOENIX_PORT={self.port}"),
            *(TOOLS / "phoenix/bin/python", "-c", self._WITHOUT_GRPC, "serve"),
        ]


def run_peer(kind, warm_up, load, clients):
    with tempfile.TemporaryDirectory() as folder, kind(folder) as peer:
        peer.send(warm_up, clients)
        return peer.send(load, clients)


def run_spanmill(load, clients):
    with tempfile.TemporaryDirectory() as folder, Daemon(folder) as daemon:
        client, started = http_client(daemon.endpoints["otlp http"], **PROTOBUF), time.monotonic()
        deliver(lambda: client, load.bodies, clients)
        wait_until_drained(daemon)
        elapsed = time.monotonic() - started
        check_totals(daemon, load)
    return load.spans / elapsed


def compare(profile, options):
    """The table's row. The servers run in turns, so that a slow minute of the machine does not fall on one alone."""
    # With the same seed, a server would take the same ids for spans that it already has.
    warm_up = inputs.generated(profile, 30, options.seed + 1, spans_per_request=32)
    servers = [(partial(run_peer, kind, warm_up), kind.runs) for kind in (MLflow, Phoenix)]
    servers.append((run_spanmill, SPANMILL_RUNS[profile]))
    loads = {run: inputs.generated(profile, runs, options.seed) for run, runs in servers}
    rounds = [[run(load, options.clients) for run, load in loads.items()] for _ in range(options.repeats)]
    rates = list(zip(*rounds, strict=True))
    cells = [f"{statistics.median(each):,.0f} ({min(each):,.0f} to {max(each):,.0f})" for each in rates]
    *theirs, ours = map(statistics.median, rates)
    sent = " / ".join(f"{load.spans:,}" for load in loads.values())
    return f"| `{profile}` | {sent} | {' | '.join(cells)} | {ours / max(theirs):.1f}× |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", nargs="*", default=list(SPANMILL_RUNS))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--clients", type=int, default=4)
    options = parser.parse_args()
    print(f"Seed {options.seed}. Spans a second until stored: the median, and in brackets the range.\n")
    print("| Workload | Spans sent to each | MLflow | Phoenix | Spanmill | Against the faster |")
    print("|---|--:|--:|--:|--:|--:|", flush=True)
    for profile in options.profiles:
        print(compare(profile, options), flush=True)


if __name__ == "__main__":
    main()
