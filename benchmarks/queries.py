"""How long questions take over a large store: PYTHONPATH=tests python benchmarks/queries.py [--folder DIR] [--days N]

Each figure is the median of 15 tries, or of as many as begin within 1.5 s. Before each, the engine forgets which
rows met earlier conditions. The day is the last 24 hours.
"""

import statistics
import time
from datetime import timedelta
from functools import partial

from contenders import peak_mb
from large_store import LONG_RUN, LONG_RUNS, daemon_on_a_large_store

from spanmill.analysis.diff.runs import diff_runs
from spanmill.analysis.explain import explain_trace
from spanmill.analysis.free_sql import run_sql
from spanmill.analysis.period import BEGINNING, END
from spanmill.analysis.runs import list_runs
from spanmill.analysis.trace_document import trace_document
from spanmill.analysis.usage import report_usage

TRIES, ENOUGH_SECONDS = 15, 1.5


def questions(daemon):
    """Each with its name, its call and its command."""
    typical = """
        SELECT trace_id, start, length(spans.id) AS size FROM stored_traces
        WHERE size BETWEEN 20 AND 30
            AND trace_id IN (SELECT trace_id FROM stored_calls WHERE response_id != '' ORDER BY start DESC LIMIT 1000)
        ORDER BY start DESC LIMIT 2
    """
    run, other = daemon.rows(typical)
    small, size, day = (run["trace_id"], other["trace_id"]), run["size"], (run["start"] - timedelta(1), run["start"])
    period = ["--since", day[0].isoformat(), "--until", day[1].isoformat()]
    yield f"Open a trace of {size} spans", (trace_document, small[0]), ["show", small[0]]
    yield "List runs", (list_runs,), ["traces"]
    yield "List runs with errors", (list_runs, BEGINNING, END, True), ["traces", "--errors"]
    yield "A day's usage", (report_usage, "model", *day), ["usage", *period]
    yield f"Open a trace of {LONG_RUN:,} spans", (trace_document, LONG_RUNS[0]), ["show", LONG_RUNS[0]]
    for spans, (a, b) in ((size, small), (LONG_RUN, LONG_RUNS)):
        yield f"Explain {spans:,} spans", (explain_trace, a), ["explain", a]
        yield f"Diff {spans:,} spans", (diff_runs, a, b), ["diff", a, b]
    for query in (
        "SELECT * FROM spans WHERE trace_id = …",
        "SELECT * FROM traces WHERE trace_id = …",
        "SELECT * FROM traces ORDER BY cost_usd DESC LIMIT 10",
        "SELECT sum(cost_usd) FROM calls",
    ):
        whole = query.replace("…", f"'{small[0]}'")
        yield f"`{query}`", (run_sql, whole, "JSONEachRow"), ["sql", whole]


def milliseconds(function, *arguments, before=lambda: None):
    times = []
    while len(times) < TRIES and sum(times) < ENOUGH_SECONDS:
        before()
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times) * 1000:,.0f}"


def main():
    with daemon_on_a_large_store(__doc__) as daemon:
        size = "SELECT sum(length(spans.id)), count(), dateDiff('hour', min(start), max(start)) FROM stored_traces"
        spans, runs, hours = daemon.value(size)
        asked = list(questions(daemon))
        forget = partial(daemon.rows, "SYSTEM DROP QUERY CONDITION CACHE")
        running = [
            (milliseconds(daemon.ask, *call, before=forget), milliseconds(daemon.cli, *words, before=forget))
            for _, call, words in asked
        ]
        peak = peak_mb(daemon.process.pid)
        daemon.stop()
        print(f"{spans:,} spans in {runs:,} runs over {hours:,} hours. The daemon's peak memory was {peak:,.0f} MB.\n")
        print("| Milliseconds | Asked of the daemon | Whole command | The same with no daemon |\n|---|--:|--:|--:|")
        for (name, _, words), cells in zip(asked, running, strict=True):
            print(f"| {name} | {' | '.join(cells)} | {milliseconds(daemon.cli, *words)} |", flush=True)


if __name__ == "__main__":
    main()
