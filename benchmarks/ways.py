"""Every way in and out, and the limits of memory and latency. Name some rows to run only those."""

import gzip
import json
import random
import statistics
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import grpc
import inputs
import psutil
from contenders import check_totals, cpu_seconds, measure, wait_until_drained

from spanmill.pipeline.batch import Signal
from spanmill.pipeline.otlp.decode import decode
from spanmill.pipeline.otlp.encode import to_json
from support.load import deliver, grpc_client, http_client
from support.servers import ClickHouseFront, Mongod
from support.sidecar import Daemon, default_config, spanmill
from support.telemetry import log, request, span

SEED = random.randrange(10**6)
PROTOBUF, JSON = {"Content_Type": "application/x-protobuf"}, {"Content_Type": "application/json"}


@cache
def workload(profile, traces=2000, spans_per_request=512):
    return inputs.generated(profile, traces, SEED, spans_per_request)


def repeated(rounds):
    return inputs.repeated(workload("agent", 20_000), rounds)


def recoded(load, recode):
    return replace(load, bodies=list(map(recode, load.bodies)))


def of_records(records, per_request=512):
    bodies = [
        request(*records[at : at + per_request]).SerializeToString() for at in range(0, len(records), per_request)
    ]
    return inputs.Input("records", bodies, {"spans": len(records)})


@contextmanager
def running(stores="server", config=None, **env):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if stores != "embedded":
            env["SPANMILL_CLICKHOUSE_URL"] = stack.enter_context(ClickHouseFront(folder / "clickhouse")).url
        if stores == "both":
            env |= {"SPANMILL_MONGODB_URL": stack.enter_context(Mongod(folder / "mongod")).url}
        yield stack.enter_context(Daemon(folder, config or ("production" if stores == "both" else "default"), **env))


@contextmanager
def own_memory(pid):
    """Samples in MB, without the pages of libraries: a kernel may drop those in a long run, which would hide growth."""
    process, samples, done = psutil.Process(pid), [], threading.Event()

    def sample():
        while not done.wait(0.05):
            memory = process.memory_info()
            samples.append((memory.rss - memory.shared) / 1e6)

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def send(load, *, over="grpc", clients=4, per_second=None, signal=Signal.traces, options=None, then=None, **setup):
    with running(**setup) as daemon:
        client = {"grpc": grpc_client, "http": http_client}[over]
        endpoint = daemon.endpoints[f"otlp {over}"]
        with own_memory(daemon.process.pid) as own:
            result = measure(
                daemon.process.pid,
                load.spans,
                lambda: deliver(lambda: client(endpoint, signal, **options or {}), load.bodies, clients, per_second),
                lambda: wait_until_drained(daemon),
            )
        if "input_tokens" in load.totals and "config" not in setup:
            check_totals(daemon, load)
        waits = statistics.quantiles(result.acknowledgements, n=100, method="inclusive")
        cells = f"{load.spans:,} | {result.cpu_us_per_span:.1f} | {result.spans_per_second:,.0f} | {result.peak_mb:.0f}"
        cells += f" / {max(own):.0f}"
        return f"{cells} | {waits[49] * 1000:.0f} / {waits[98] * 1000:.0f} | {then(daemon, load) if then else ''}"


def at_a_share_of_full_load(profile, traces, share, clients, **setup):
    load = workload(profile, traces)
    with running(**setup) as daemon:
        started = time.monotonic()
        deliver(lambda: grpc_client(daemon.endpoints["otlp grpc"]), load.bodies)
        daemon.flush()
        full = len(load.bodies) / (time.monotonic() - started)
    return send(
        load,
        clients=clients,
        per_second=share * full,
        then=lambda *_: f"{share * full * 512:,.0f} offered a second",
        **setup,
    )


def bytes_on_disk(daemon, load):
    query = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()"
    return f"{daemon.value(query) / load.spans:.0f} bytes a span on disk"


def never_repeating():
    rng = random.Random(SEED)

    def message():
        return json.dumps(
            [{"role": "user", "parts": [{"type": "text", "content": " ".join(rng.choices(words, k=1200))}]}]
        )

    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20_000)]
    facts = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 1500}
    return of_records(
        [span("chat", facts | {"gen_ai.input.messages": message()}, trace=1 + n // 8) for n in range(20_000)]
    )


def logs():
    lines = [log(f"step {n} took {n % 97} ms", {"step": n % 20, "logger": "agent"}, time=n) for n in range(200_000)]
    return of_records(lines)


def one_trace_trickling(count):
    """A hundred spans every 20 ms, with waits a hundredth of the default, as if it were every 2 s."""
    steps = [
        span("step", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}, parent=1, start=n)
        for n in range(count)
    ]
    config = default_config("root_wait: 20ms, idle_wait: 300ms")
    return send(of_records([*steps, span("root", id=1)], 100), clients=1, per_second=50, config=config)


def open_traces(then_also=None, **setup):
    """They stay open for 30 s, since their roots never come."""
    orphans = [span("step", {"gen_ai.operation.name": "chat"}, trace=1 + n % 100_000, parent=1) for n in range(200_000)]
    load = of_records(orphans)
    if then_also:
        load = inputs.Input("both", load.bodies + then_also.bodies, {"spans": load.spans + then_also.spans})
    return send(load, **setup)


def forwarding():
    with running() as backend:
        exporter = f"exporters:\n  otlp: {{endpoint: '{backend.endpoints['otlp grpc']}', tls: {{insecure: true}}}}\n"
        config = default_config().replace("\nexporters:\n", f"\n{exporter}").replace("[clickhouse]", "[otlp]")
        return send(workload("agent"), stores="embedded", config=config)


def ingest():
    load = workload("agent")
    with tempfile.TemporaryDirectory() as folder:
        for number, body in enumerate(load.bodies):
            Path(folder, f"{number:05d}.pb").write_bytes(body)
        files = sorted(Path(folder).iterdir())
        before, started = psutil.Process().cpu_times(), time.monotonic()
        spanmill("ingest", *files, "--data-dir", Path(folder, "data"))
        elapsed, after = time.monotonic() - started, psutil.Process().cpu_times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return f"{load.spans:,} | {cpu / load.spans * 1e6:.1f} | {load.spans / elapsed:,.0f} | | | start-up included"


def idle(stores):
    with running(stores) as daemon:
        first = daemon.ready_after
        daemon.stop()
        daemon.start()
        deliver(lambda: grpc_client(daemon.endpoints["otlp grpc"]), workload("agent", 50).bodies)
        time.sleep(25)
        before = cpu_seconds(daemon.process.pid)
        time.sleep(20)
        share, resident = (
            (cpu_seconds(daemon.process.pid) - before) / 20,
            psutil.Process(daemon.process.pid).memory_info().rss,
        )
        ready = f"ready in {daemon.ready_after:.1f} s, {first:.1f} s the first time"
        return f"| | | {resident / 1e6:.0f} | | {share:.2%} of a core; {ready}"


def as_json(body):
    return to_json(decode(Signal.traces, [body]), Signal.traces)


ROWS = {
    "gRPC": lambda: send(workload("agent")),
    "gRPC, ten times that": lambda: send(workload("agent", 20_000)),
    "gRPC, a hundred times that": lambda: send(repeated(10)),
    "gRPC, gzip": lambda: send(workload("agent"), options={"compression": grpc.Compression.Gzip}),
    "HTTP protobuf": lambda: send(workload("agent"), over="http", options=PROTOBUF),
    "HTTP protobuf, gzip": lambda: send(
        recoded(workload("agent"), lambda body: gzip.compress(body, 1)),
        over="http",
        options=PROTOBUF | {"Content_Encoding": "gzip"},
    ),
    "HTTP JSON": lambda: send(recoded(workload("agent"), as_json), over="http", options=JSON),
    "1 span a request, 1 client": lambda: send(workload("agent", 150, 1), clients=1),
    "1 span a request, 50 clients": lambda: send(workload("agent", 600, 1), clients=50),
    "16 spans a request, 1 client": lambda: send(workload("agent", 1000, 16), clients=1),
    "16 spans a request, 50 clients": lambda: send(workload("agent", 2000, 16), clients=50),
    "512 spans a request, 1 client": lambda: send(workload("agent"), clients=1),
    "512 spans a request, 50 clients": lambda: send(workload("agent"), clients=50),
    "Content that never repeats": lambda: send(never_repeating()),
    "Logs": lambda: send(logs(), signal=Signal.logs),
    "1% sampling": lambda: send(workload("agent"), SPANMILL_SAMPLE_PERCENT="1"),
    "Payloads to MongoDB": lambda: send(workload("agent"), stores="both", SPANMILL_SAMPLE_PERCENT="100"),
    "Forwarding over gRPC": forwarding,
    "Embedded store": lambda: send(workload("agent", 6000), stores="embedded", then=bytes_on_disk),
    "Embedded store, `lean`": lambda: send(workload("lean", 20_000), stores="embedded", then=bytes_on_disk),
    "`spanmill ingest`": ingest,
    "Half of full load": lambda: at_a_share_of_full_load("agent", 6000, 0.5, 4),
    "Half of full load, `lean`": lambda: at_a_share_of_full_load("lean", 20_000, 0.5, 4),
    "Half of full load, embedded": lambda: at_a_share_of_full_load("agent", 6000, 0.5, 4, stores="embedded"),
    "Twice full load": lambda: at_a_share_of_full_load("agent", 6000, 2, 50),
    "Twice full load, with MongoDB": lambda: at_a_share_of_full_load(
        "agent", 6000, 2, 50, stores="both", SPANMILL_SAMPLE_PERCENT="100"
    ),
    "Twice full load, embedded": lambda: at_a_share_of_full_load("agent", 6000, 2, 50, stores="embedded"),
    "100,000 open traces": open_traces,
    "100,000 open traces, then 50 clients flat out": lambda: open_traces(repeated(3), clients=50),
    "100,000 open traces, embedded": lambda: open_traces(stores="embedded"),
    "One trace of 10,000 spans": lambda: one_trace_trickling(10_000),
    "One trace of 100,000 spans": lambda: one_trace_trickling(100_000),
    "Idle": lambda: idle("both"),
    "Idle, embedded": lambda: idle("embedded"),
}

if __name__ == "__main__":
    print(f"Seed {SEED}\n")
    print("| Way | Spans | CPU µs a span | Spans a second | Peak MB, all / own | Ack ms, p50 / p99 | |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name in sys.argv[1:] or ROWS:
        print(f"| {name} | {ROWS[name]()} |", flush=True)
