"""Decides whose detail is stored. Totals were taken before, so they stay exact at any rate."""

from urllib.parse import quote

import numpy as np

from ...pipeline.batch import TRACE_ID, Batch
from ...pipeline.components import Context
from ...pipeline.content import digests
from ...pipeline.sampling import ALWAYS, NEVER, UNKNOWN, randomness, with_thresholds
from ...pipeline.table import Table, offsets_of
from ...pipeline.texts import TEXT, Column
from ...pipeline.traces import Earlier
from .budget import Budget
from .groups import Groups
from .memory import MemoryFile
from .policies import Candidates, rule_of, share
from .settings import TailSamplingSettings


class _Verdicts:
    def __init__(self, batch: Batch) -> None:
        self._texts, count = batch.texts, len(batch.traces)
        self.kept = np.zeros(count, bool)
        self.reason = np.full(count, batch.texts.add_one("no policy matched"))
        self.threshold = np.full(count, NEVER)

    def set(self, traces: Column, kept: bool, reason: str) -> None:
        if traces.any():
            self.kept[traces], self.reason[traces] = kept, self._texts.add_one(reason)


class TailSampling:
    Config = TailSamplingSettings

    def __init__(self, config: TailSamplingSettings, context: Context) -> None:
        self._config, self._counters = config, context.counters
        self.memory_file = MemoryFile(context.data_dir / "sampler" / quote(context.id, safe=""))
        memory = self.memory_file.memory
        head = max((policy.head.sampling_percentage / 100 for policy in config.policies if policy.head), default=0)
        rules = [(p, share(p.probabilistic, head) if p.probabilistic else rule_of(p, memory)) for p in config.policies]
        self._keeps = [(policy.name or policy.type, rule) for policy, rule in rules if policy.type != "drop"]
        self._drops = [(policy.name or policy.type, rule) for policy, rule in rules if policy.type == "drop"]
        self._cap = Budget(config.max_traces_per_second) if config.max_traces_per_second else None
        grouping = config.keep_sessions or config.keep_linked
        self._groups = Groups(config.keep_sessions, config.keep_linked, memory.kept_groups) if grouping else None

    def process_traces(self, batch: Batch) -> Batch:
        traces, verdicts = batch.traces, _Verdicts(batch)
        was_kept = traces["earlier"] == Earlier.KEPT
        # The rest of such a trace is gone, so only an error makes its late spans worth keeping.
        settled = (traces["earlier"] == Earlier.DROPPED_AND_GONE) & ~traces["has_error"]
        eligible = self._apply_policies(batch, verdicts, traces["kept"] & ~settled)
        verdicts.reason[settled] = traces["earlier_reason"][settled]
        verdicts.reason[~traces["kept"]] = traces["keep_reason"][~traces["kept"]]  # An earlier processor dropped these.
        if self._cap:
            capped = verdicts.kept & ~was_kept & ~traces["has_error"]
            if (over := capped & ~self._cap.spend(np.ones(len(traces)), capped)).any():
                verdicts.set(over, False, "over the rate limit")
                verdicts.threshold[capped] = UNKNOWN
        if self._groups:
            kept, reopen = self._groups.spread(batch, verdicts.kept | was_kept, eligible)
            verdicts.set(kept & ~verdicts.kept & ~was_kept, True, "belongs with a kept trace")
            batch = batch.deriving(
                reopen=Table(trace=np.zeros(len(reopen), np.int64), trace_id=np.frombuffer(b"".join(reopen), TRACE_ID))
            )
        self.memory_file.save(only_if_due=True)
        return self._record(batch, verdicts)

    def _apply_policies(self, batch: Batch, verdicts: _Verdicts, eligible: Column) -> Column:
        """Returns the traces that no `drop` policy has ruled out."""
        chance, by_session = self._randomness(batch)
        for name, rule in self._drops:
            dropped = eligible & (chance >= rule(Candidates(batch, chance, eligible)))
            verdicts.set(dropped, False, name)
            eligible = eligible & ~dropped
        for name, rule in self._keeps:
            threshold = rule(Candidates(batch, chance, eligible & ~verdicts.kept))
            # A rule that names the trace outranks a share that happened to pick it.
            outranks = (threshold == ALWAYS) & (verdicts.threshold != ALWAYS)
            verdicts.set(eligible & (chance >= threshold) & (~verdicts.kept | outranks), True, name)
            verdicts.threshold = np.minimum(verdicts.threshold, threshold)
        verdicts.threshold[by_session & (verdicts.threshold != ALWAYS)] = UNKNOWN
        return eligible

    def _randomness(self, batch: Batch) -> tuple[Column, Column]:
        """Each trace's R, and whether it comes from its session."""
        firsts = offsets_of(batch.records["trace"], len(batch.traces))[:-1]
        chance = randomness(batch).take(firsts, mode="clip")  # A filter may have left a trace no record.
        sessions = batch.traces.get("session_id", TEXT) * self._config.keep_sessions
        if sessions.any():
            chance = np.where(sessions != 0, (digests(batch.texts, sessions) >> 8).astype(np.int64), chance)
        return chance, sessions != 0

    def _record(self, batch: Batch, verdicts: _Verdicts) -> Batch:
        traces = batch.traces
        first_time = traces["earlier"] == Earlier.NONE
        for kept in (True, False):
            reasons, counts = np.unique(verdicts.reason[first_time & (verdicts.kept == kept)], return_counts=True)
            for reason, count in zip(batch.texts.strings_of(reasons), counts.tolist(), strict=True):
                self._counters.add("sampling_verdicts", count, kept=str(kept).lower(), reason=reason)
        if self._config.dry_run:
            would_drop = batch.texts.map(verdicts.reason, "dry run, would drop: {}".format, TEXT)
            reasons = np.where(traces["kept"] & ~verdicts.kept, would_drop, verdicts.reason)
            return batch.deriving(traces=traces.having(keep_reason=reasons))
        if (thresholds := np.where(verdicts.kept, verdicts.threshold, ALWAYS)).any():
            batch = with_thresholds(batch, thresholds[batch.records["trace"]])
        return batch.deriving(traces=traces.having(kept=verdicts.kept, keep_reason=verdicts.reason))

    def close(self) -> None:
        self.memory_file.save()
