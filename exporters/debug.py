"""Prints what reaches it, to standard error."""

import sys
from time import monotonic
from typing import Annotated, Literal

import structlog
from pydantic import Field

from ..pipeline.batch import Batch, Signal
from ..pipeline.components import Context
from ..pipeline.lines import describe_records
from ..pipeline.settings import AnyCase, Settings, unsupported

log = structlog.get_logger()


class DebugSettings(Settings):
    """Prints what reaches it, to standard error."""

    verbosity: Annotated[Literal["basic", "normal", "detailed"], AnyCase] = "basic"
    """`basic`: a line of counts a batch. `normal`: also a line a record. `detailed`: with its attributes."""
    sampling_initial: int = Field(default=2, ge=0)
    """How many batches are printed each second before `sampling_thereafter` applies."""
    sampling_thereafter: int = Field(default=1, ge=0)
    """Of the further batches of that second, one in this many is printed. 0: none."""

    collector_options = [
        unsupported("use_internal_logger", "it prints to standard error; for a file, use the `file` exporter", [True]),
        unsupported("output_paths", "it prints to standard error; for a file, use the `file` exporter", [["stderr"]]),
    ]


class DebugExporter:
    Config = DebugSettings

    def __init__(self, config: DebugSettings, context: Context) -> None:
        self._config, self._id = config, context.id
        self._second = self._batches_in_it = 0

    def export(self, batch: Batch) -> None:
        if not self._is_sampled():
            return
        fresh = batch.take(batch.records["fresh"])
        spans, logs, points = (int((fresh.records["signal"] == signal).sum()) for signal in Signal)
        kept = int(batch.traces["kept"].sum())
        log.info(
            "exported", exporter=self._id, traces=len(batch.traces), kept=kept, spans=spans, logs=logs, points=points
        )
        if (verbosity := self._config.verbosity) != "basic":
            sys.stderr.writelines(f"{line}\n" for line in describe_records(fresh, verbosity == "detailed"))

    def _is_sampled(self) -> bool:
        if (second := int(monotonic())) != self._second:
            self._second, self._batches_in_it = second, 0
        self._batches_in_it += 1
        beyond, step = self._batches_in_it - self._config.sampling_initial, self._config.sampling_thereafter
        return beyond <= 0 or (step > 0 and beyond % step == 0)
