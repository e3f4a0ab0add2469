"""The kinds of edge and finding, and the book in which they are written down."""

from collections import defaultdict
from enum import StrEnum, auto
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...pipeline.batch import TRACE_ID, Batch
from ...pipeline.table import Table, factorize, mix, run_starts
from ...pipeline.texts import TEXT, Column

_LONGEST_DETAIL = 300


class Edge(StrEnum):
    requested = auto()
    result_injected = auto()
    value_propagated = auto()
    retried_by = auto()
    fell_back_to = auto()
    delegated = auto()
    handed_off = auto()
    merged_into = auto()
    approved = auto()
    retrieved_into = auto()
    memory_injected = auto()
    compacted_into = auto()
    resumed_by = auto()
    mcp_call = auto()
    link = auto()


class Evidence(StrEnum):
    """From the strongest to the weakest."""

    counterfactual_verified = auto()
    observed = auto()
    strongly_supported = auto()
    unknown = auto()


class Severity(StrEnum):
    error = auto()  # wrong in any run
    warning = auto()  # a likely cause, if the run went wrong
    info = auto()  # worth knowing, and often intended


class Finding(StrEnum):
    result_not_injected = auto()
    result_truncated = auto()
    unrecorded_tool_error = auto()
    loop = auto()
    context_dominated = auto()
    constraint_lost = auto()
    write_repeated = auto()
    arguments_changed = auto()
    approval_refused = auto()
    tool_not_exposed = auto()
    tool_version_reused = auto()
    chunk_lost = auto()
    claim_unsupported = auto()
    memory_expired = auto()
    memory_of_other_user = auto()
    prompt_version_reused = auto()
    stopped_early = auto()
    fallback = auto()


class Elsewhere(NamedTuple):
    """A span named by its ids, which may be in another trace. A span id of 0 stands for that whole trace."""

    trace_id: bytes
    span_id: int


class Ledger:
    """Spans are named by their rows. A `detail` outlives the payloads, so it names ids and keys, never content."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._edges: defaultdict[tuple[Edge, Evidence, str], list[int]] = defaultdict(list)
        self._elsewhere: dict[Elsewhere, int] = {}
        self._findings: dict[tuple[int, Finding, str], tuple[Severity, str]] = {}

    def edge(self, cause: int, effect: int, kind: Edge, evidence: Evidence, detail: str) -> None:
        self._edges[kind, evidence, detail].extend((cause, effect))

    def causes(self, kind: Edge, evidence: Evidence, detail: str) -> list[int]:
        return self._edges.get((kind, evidence, detail), [])[::2]

    def row_for(self, span: Elsewhere) -> int:
        """A stand-in for the row of a span that is known by its ids alone."""
        return self._elsewhere.setdefault(span, len(self._batch) + len(self._elsewhere))

    def finding(self, row: int, kind: Finding, severity: Severity, subject: str, detail: str) -> None:
        """`subject` is the tool, chunk, memory or prompt that it is about."""
        self._findings.setdefault((row, kind, subject[:_LONGEST_DETAIL]), (severity, detail[:_LONGEST_DETAIL]))

    def edges(self) -> Table:
        """One row for each cause, effect and type, with the strongest evidence. A trace id of zero is the row's own."""
        records, strength = self._batch.records, list(Evidence)
        reasons = sorted(self._edges, key=lambda reason: (strength.index(reason[1]), reason))
        ends = np.fromiter(chain.from_iterable(map(self._edges.__getitem__, reasons)), np.int64)
        cause, effect = ends[::2], ends[1::2]
        reason = np.repeat(np.arange(len(reasons)), [len(self._edges[reason]) // 2 for reason in reasons])
        words = self._texts([word[:_LONGEST_DETAIL] for reason in reasons for word in reason]).reshape(-1, 3)[reason]
        trace_ids = np.zeros(len(records) + len(self._elsewhere), TRACE_ID)
        trace_ids[len(records) :] = [span.trace_id for span in self._elsewhere]
        span_ids = np.append(records["span_id"], np.array([span.span_id for span in self._elsewhere], np.uint64))
        trace = records["trace"][np.where(effect < len(records), effect, cause)]
        edges = Table(
            trace=trace,
            from_trace_id=trace_ids[cause],
            from_span_id=span_ids[cause],
            to_trace_id=trace_ids[effect],
            to_span_id=span_ids[effect],
            type=words[:, 0],
            evidence=words[:, 1],
            detail=words[:, 2],
        )
        _, places = factorize(mix(cause, effect, edges["type"]))
        first = np.flatnonzero(run_starts(np.maximum.accumulate(places)) & (cause != effect))
        return edges.take(first[np.argsort(trace[first], kind="stable")])

    def findings(self) -> Table:
        found = sorted(self._findings.items())
        rows = np.array([row for (row, _, _), _ in found], np.int64)
        words = self._texts([word for (_, *key), said in found for word in (*key, *said)]).reshape(-1, 4)
        return Table(
            trace=self._batch.records["trace"][rows],
            span_id=self._batch.records["span_id"][rows],
            type=words[:, 0],
            subject=words[:, 1],
            severity=words[:, 2],
            detail=words[:, 3],
        )

    def _texts(self, words: list[str]) -> Column:
        distinct = list(dict.fromkeys(words))
        ids = dict(zip(distinct, self._batch.texts.add([word.encode() for word in distinct]).tolist(), strict=True))
        return np.array([ids[word] for word in words], TEXT)
