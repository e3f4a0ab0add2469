"""A run as replay needs it, and why some runs cannot be replayed."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import msgspec

from ...pipeline.errors import UserError
from ...processors.pii_hash.config import PiiConfig
from ..run import Run, open_run
from ..runs import list_runs
from ..store import Store
from ..transcript import Gap, Transcript, read_transcript


class Recording(msgspec.Struct):
    """All that a replay needs, so that it can let go of the store."""

    transcript: Transcript
    pii: PiiConfig | None
    data_dir: Path


class Replayability(msgspec.Struct):
    trace_id: str
    name: str
    model_calls: int
    replayable_calls: int
    obstacle: str | None
    """The name of a `Gap`, unless the whole run can be replayed."""
    explanation: str | None

    @property
    def notes(self) -> list[str]:
        """For the report of a replay that went ahead."""
        return [f"Part of the run cannot be replayed: {self.explanation}."] if self.obstacle else []


def load_recording(store: Store, trace_id: str, ignore: Sequence[str] = ()) -> Recording:
    pii = store.config.first("processors", "pii_hash")
    return Recording(read_transcript(open_run(store, trace_id), ignore), pii.settings if pii else None, store.data_dir)


def replayability(run: Transcript) -> Replayability:
    # A failed attempt of which nothing is known can be passed over.
    calls = [step for step in run.model_calls if not (step.failed and step.gap)] or run.model_calls
    gaps = Counter(step.gap for step in calls if step.gap)
    usable = len(calls) - gaps.total()
    gap = max(gaps, key=gaps.__getitem__) if gaps else None if calls else run.gap or Gap.no_model_calls
    extent = f" ({gaps.total()} of {len(calls)} model calls)" if gaps and usable else ""
    return Replayability(run.trace_id, run.name, len(calls), usable, gap and gap.name, gap and f"{gap}{extent}")


def require_replayable(run: Transcript, whole: bool) -> Replayability:
    state = replayability(run)
    if state.obstacle and (whole or not state.replayable_calls):
        way_out = " --keep-going replays the rest." * bool(state.replayable_calls)
        raise UserError(f"Trace {run.trace_id} cannot be replayed: {state.explanation}.{way_out}")
    return state


def check_run(store: Store, trace_id: str) -> list[Replayability]:
    return [replayability(read_transcript(open_run(store, trace_id)))]


def check_runs(store: Store, since: datetime, limit: int) -> list[Replayability]:
    """Of the newest runs."""
    return [replayability(read_transcript(Run(store, summary))) for summary in list_runs(store, since, limit=limit)]
