"""python -m examples.coding_agent [--fault NAME… | --each] [--endpoint URL]"""

import argparse
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from .agent import Coder
from .faults import Fault


def main():
    parser = argparse.ArgumentParser(description="Run the example coding agent and send its trace to Spanmill.")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--fault", action="append", default=[], choices=list(map(str, Fault)), help="may be repeated")
    which.add_argument("--each", action="store_true", help="make a clean run, and then one for each fault")
    parser.add_argument("--endpoint", default="http://127.0.0.1:4318", help="Spanmill's OTLP/HTTP address")
    options = parser.parse_args()

    # The spans are held and then sent at once, so that a failure to send can be reported.
    finished = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource.create({"service.name": "coding-agent"}))
    provider.add_span_processor(SimpleSpanProcessor(finished))
    trace.set_tracer_provider(provider)
    plans = [[], *([fault] for fault in Fault)] if options.each else [options.fault]
    runs = [("+".join(faults) or "clean", *Coder(set(faults)).run()) for faults in plans]
    exporter = OTLPSpanExporter(f"{options.endpoint.rstrip('/')}/v1/traces", timeout=5)
    if exporter.export(finished.get_finished_spans()) is not SpanExportResult.SUCCESS:
        sys.exit(f"Could not send to {options.endpoint}. Is `spanmill run` running?")
    for name, trace_id, answer in runs:
        print(f"{trace_id}  {name:20}  {answer}")


main()
