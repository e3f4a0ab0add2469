"""Keeps a share of spans and logs, each judged by itself. All spans of a trace get the same answer."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..pipeline.batch import NO_TRACE, Batch, Signal
from ..pipeline.components import Context
from ..pipeline.ottl.converters import as_number, as_text
from ..pipeline.ottl.operands import Operand
from ..pipeline.ottl.paths import attribute
from ..pipeline.sampling import ALWAYS, NEVER, UNKNOWN, randomness, threshold_in, threshold_of, with_thresholds
from ..pipeline.settings import Settings, needless
from ..pipeline.table import factorize
from ..pipeline.texts import Column
from .placement import own_records, without

_BUCKETS = 2**14
_FNV_OFFSET, _FNV_PRIME = 0x811C9DC5, 0x01000193


class ProbabilisticSamplerSettings(Settings):
    """Keeps a share of traces or logs. Before `accounting`, it makes totals those of the sample.

    A span with the attribute `sampling.priority` is dropped if that is 0, and kept if it is more.
    """

    sampling_percentage: float = Field(ge=0)
    """The share to keep."""
    mode: Literal["proportional", "equalizing", "hash_seed"] | None = None
    """`proportional` keeps this share of what arrives, and `equalizing` of what there was before any sampler.
    `hash_seed` picks the traces that a Collector with the same seed picks, and is the default if a seed is set."""
    hash_seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Samplers with different seeds pick independently."""
    fail_closed: bool = True
    """Drop the logs that have neither a trace id nor `from_attribute`."""
    attribute_source: Literal["traceID", "record"] = "traceID"
    """`record` samples logs by `from_attribute` even if they have a trace id."""
    from_attribute: str = ""
    """The attribute by which logs without a trace id are sampled."""
    sampling_priority: str = ""
    """An attribute in which a log may bring a percentage of its own."""

    collector_options = [needless("sampling_precision", "thresholds are written short, and exact to 1 in 60,000")]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.attribute_source == "record" and not self.from_attribute:
            raise ValueError("`attribute_source: record` needs `from_attribute`")
        if self.hash_seed and self.mode not in (None, "hash_seed") and not self.from_attribute:
            raise ValueError(f"`mode: {self.mode}` uses no `hash_seed`; remove one of them")
        return self


class ProbabilisticSampler:
    Config = ProbabilisticSamplerSettings
    signals = (Signal.traces, Signal.logs)

    def __init__(self, config: ProbabilisticSamplerSettings, context: Context) -> None:
        self._config, self._id = config, context.id
        seeded = config.hash_seed or config.attribute_source == "record"
        self._mode = config.mode or ("hash_seed" if seeded else "proportional")

    def process(self, batch: Batch) -> Batch:
        chance, threshold = self._randomness(batch), self._thresholds(batch)
        kept = np.where(chance < 0, not self._config.fail_closed, chance >= threshold)
        if self._mode == "hash_seed":  # Those downstream could not tell the hash from the trace id.
            threshold = np.where(threshold == ALWAYS, ALWAYS, UNKNOWN)
        marked = with_thresholds(batch, np.where(kept, threshold, ALWAYS))
        return without(marked, own_records(batch) & ~kept, self._id)

    def _randomness(self, batch: Batch) -> Column:
        """-1 for a log that has none."""
        config, trace_ids = self._config, batch.records["trace_id"]
        if self._mode == "hash_seed":
            chance = self._hashed(np.ascontiguousarray(trace_ids).view(np.uint8).reshape(-1, 16).T.astype(np.int64))
        else:
            chance = randomness(batch)
        by_record = ~batch.is_span & ((trace_ids == np.void(NO_TRACE)) | (config.attribute_source == "record"))
        if not by_record.any():
            return chance
        values, places = attribute(config.from_attribute)(batch).coded()
        hashes = [self._hashed(text.encode()) if (text := as_text(value)) else -1 for value in values]
        return np.where(by_record, np.array(hashes)[places], chance)

    def _hashed(self, octets: Iterable[Any]) -> Any:
        """The Collector's FNV-1a bucket as an R, of single bytes or columns of them. It keeps low buckets first."""
        hashed = _FNV_OFFSET
        for octet in (*self._config.hash_seed.to_bytes(4, "little"), *octets):
            hashed = (hashed ^ octet) * _FNV_PRIME & 0xFFFFFFFF
        return (_BUCKETS - 1 - hashed % _BUCKETS) * (NEVER // _BUCKETS)

    def _thresholds(self, batch: Batch) -> Column:
        config, is_span = self._config, batch.is_span
        share = np.full(len(batch), config.sampling_percentage / 100)
        if config.sampling_priority and not is_span.all():
            own = _numbers(attribute(config.sampling_priority)(batch))
            share = np.where(is_span | np.isnan(own), share, own / 100)
        if self._mode == "proportional":
            share = share.clip(max=1) * batch.texts.map(batch.records["trace_state"], _share_so_far, np.float64)
        if "sampling.priority" in batch.keys.values():
            priority = _numbers(attribute("sampling.priority")(batch))
            share = np.where(is_span & (priority >= 0), priority > 0, share)
        distinct, places = factorize(share)
        return np.array([threshold_of(each) for each in distinct.tolist()])[places]


def _share_so_far(trace_state: str) -> float:
    return 1 - threshold_in(trace_state) / NEVER


def _numbers(operand: Operand) -> Column:
    values, places = operand.coded()
    return np.array(list(map(partial(as_number, float), values)), np.float64)[places]
