"""What the benchmarks send, with the totals that must come out."""

import json
import random
import re
import string
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from spanmill.pipeline.batch import Signal
from support.shared import CASES, SHARED, requests_of, truth_of
from support.workload import Workload

TOTAL_NAMES = ("spans", "traces", "model_calls", "tool_calls", "input_tokens", "output_tokens")
_TRACE_ID = re.compile(rb"\x0a\x10(.{16})\x12\x08", re.DOTALL)  # The first two fields of an encoded span.


@dataclass
class Input:
    name: str
    bodies: list[bytes]
    totals: dict[str, int]

    @property
    def spans(self):
        return self.totals["spans"]


def generated(profile, traces, seed, spans_per_request=512):
    """`agent` resends its conversation on every call; `lean` is the same runs without content."""
    generator = SHARED / "tools" / "workload.py"
    if not generator.exists():
        workload = Workload(traces, seed, content=profile == "agent", failure_rate=0.03)
        return Input(profile, workload.requests(spans_per_request), dict(workload.totals))
    with tempfile.TemporaryDirectory() as folder:
        options = {"--profile": profile, "--traces": traces, "--seed": seed, "--batch": spans_per_request}
        arguments = [str(word) for option in options.items() for word in option]
        subprocess.run([sys.executable, generator, folder, *arguments], check=True, stdout=subprocess.DEVNULL)
        truth = json.loads(Path(folder, "truth.json").read_text())
        bodies = [path.read_bytes() for path in sorted(Path(folder).glob("*.pb"))]
    return Input(profile, bodies, {name: truth[name] for name in TOTAL_NAMES})


def repeated(load, rounds):
    """`load` many times over with new trace ids. To save memory, each body is a function that makes it."""

    def renamed(body, places, number):
        changed = np.frombuffer(body, np.uint8).copy()
        changed[places] ^= number
        return changed.tobytes()

    places = [[found.start(1) for found in _TRACE_ID.finditer(body)] for body in load.bodies]
    bodies = [
        partial(renamed, *each, number) for number in range(rounds) for each in zip(load.bodies, places, strict=True)
    ]
    return Input(load.name, bodies, {"spans": rounds * load.spans})


# What differs between two real runs of the captured scenario: ids, the customer, the order and the wording.
_PER_RUN = re.compile(
    rb"(?:(?<=call_)|(?<=chatcmpl-)|(?<=resp_)|(?<=msg_)|(?<=toolu_)|(?<=pay_)|(?<=sess-))(?=[a-z]{0,5}[A-Z0-9])[A-Za-z0-9]{6}|(?<=re_)Kp\w{8}"
    rb"|maria|88231|55120|(?<=415 555 0)132|writing|delivered|daypack"
    rb"|(?<=[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)[0-9a-f]{12}"
)


def corpus(rounds, seed):
    """Every captured run, many times over with fresh ids and text. Only system prompts and tool schemas recur."""
    rng, totals, bodies, pending, pending_spans = random.Random(seed), Counter(), [], [], 0
    captures = [
        (b"".join(body for signal, body in requests_of(c) if signal == Signal.traces), truth_of(c)) for c in CASES
    ]
    for _ in range(rounds):
        for body, truth in captures:
            pending.append(_afresh(body, rng))
            totals.update(spans=truth["spans"], traces=truth["traces"])
            if (pending_spans := pending_spans + truth["spans"]) >= 512:
                bodies.append(b"".join(pending))
                pending, pending_spans = [], 0
    return Input("corpus", [*bodies, b"".join(pending)], dict(totals))


def _afresh(body, rng):
    fresh = {}

    def same_shape(found):
        old = found[0].decode()
        alphabet = (
            string.digits if old.isdigit() else "abcdef" if re.fullmatch("[0-9a-f]+", old) else string.ascii_lowercase
        )
        return fresh.setdefault(found[0], "".join(rng.choices(alphabet, k=len(old))).encode())

    request = ExportTraceServiceRequest.FromString(_PER_RUN.sub(same_shape, body))
    for span in (span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans):
        for field in ("trace_id", "span_id", "parent_span_id"):
            old = getattr(span, field)
            setattr(span, field, fresh.setdefault(old, rng.randbytes(len(old))))
    return request.SerializeToString()
