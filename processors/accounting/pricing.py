"""What calls cost. Each model's rates are laid out once as a small table, and calls are priced by column."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt

from ...pipeline.settings import Settings
from ...pipeline.table import Table, examples, factorize, mix
from ...pipeline.texts import Column, Texts
from ...pipeline.vocabulary import Kind
from .price_list import UNPRICED, Breaks, Rates, breaks_of, find_model, listed_rates

_DAY = 86_400 * 10**9
_EPOCH = date(1970, 1, 1)
_LONGEST_NAME = 256
_REMEMBERED_MODELS = 2048

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class PriceOverride(Settings):
    """Your own rates for a model. The first entry that fits a call wins; where none does, the list price holds."""

    model: str = Field(min_length=1)
    """The response or request model, in any letter case. `*` stands for any text, as in `gpt-4o-*`."""
    provider: str = "*"
    """Only calls whose `provider` matches this pattern."""
    since: date = _EPOCH
    """Only calls from this UTC date on."""
    above_input_tokens: NonNegativeInt | None = None
    """Only calls with more input tokens than this. The rates then apply to the whole call."""
    input: Dollars
    """US dollars for a million input tokens."""
    output: Dollars
    """US dollars for a million output tokens; 0 for an embedding model."""
    cache_read: Dollars | None = None
    """US dollars for a million input tokens read from the cache. The `input` rate if unset."""
    cache_write: Dollars | None = None
    """US dollars for a million input tokens written to the cache. The `input` rate if unset."""
    reasoning: Dollars | None = None
    """US dollars for a million reasoning tokens. The `output` rate if unset."""
    per_request: Dollars = 0
    """US dollars for each call, on top of its tokens."""

    def names(self, provider: str, *models: str) -> bool:
        named = any(model and fnmatchcase(model, self.model.lower()) for model in models)
        return named and fnmatchcase(provider, self.provider.lower())

    def covers(self, moment: datetime, input_tokens: int) -> bool:
        above = self.above_input_tokens
        return moment.date() >= self.since and (above is None or input_tokens > above)

    @property
    def rates(self) -> Rates:
        return Rates.per_million(
            self.input, self.cache_read, self.cache_write, self.output, self.reasoning, self.per_request
        )


class Tariff:
    """One model's rates: a row for each combination of period, time of day and tier."""

    def __init__(self, breaks: Breaks, rates_at: Callable[[datetime, int], Rates]) -> None:
        dates = sorted(day for day in breaks.dates if day > _EPOCH)
        times = sorted(breaks.times)
        tiers = sorted(breaks.input_tokens)
        self.rows = np.array(
            [
                rates_at(datetime.combine(day, clock, UTC), tokens)
                for day in (_EPOCH, *dates)
                for clock in (time(), *times)
                for tokens in (0, *(tier + 1 for tier in tiers))
            ]
        )
        self._days = np.array([(day - _EPOCH).days for day in dates], np.int64)
        self._seconds = np.array([3600 * clock.hour + 60 * clock.minute + clock.second for clock in times], np.int64)
        self._tiers = np.array(tiers, np.float64)

    def row_of(self, start: Column, input_tokens: Column) -> Column:
        row = np.searchsorted(self._days, start // _DAY, "right")
        if len(self._seconds):
            row = row * (len(self._seconds) + 1) + np.searchsorted(self._seconds, start % _DAY // 10**9, "right")
        return row * (len(self._tiers) + 1) + np.searchsorted(self._tiers, input_tokens)


class Prices:
    def __init__(self, overrides: list[PriceOverride]) -> None:
        self._overrides = overrides
        self._tariff = lru_cache(_REMEMBERED_MODELS)(self._find_tariff)

    @np.errstate(invalid="ignore", over="ignore")
    def cost(self, texts: Texts, calls: Table) -> dict[str, Column]:
        """Each call's cost in US dollars, or NaN where its model or its usage is unknown.

        `cost_usd` is the sum of `input_cost_usd` (uncached tokens and the request's fee), `cache_cost_usd`
        and `output_cost_usd`. `cache_savings_usd` is what the cached tokens would have cost uncached, less
        what they did cost: negative for a call that mostly writes to the cache.
        """
        cache_read, cache_write, reasoning = (
            np.fmax(calls[name], 0) for name in ("cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
        )
        cached = cache_read + cache_write
        uncached = _rest(calls["input_tokens"], cached)
        answer = _rest(calls["output_tokens"], reasoning)
        rates = Rates(*self._rates(texts, calls, uncached + cached))

        has_no_output = (rates.output == 0) | (calls.get("kind", np.uint8) == Kind.embedding)
        answer[has_no_output & np.isnan(answer)] = 0
        input_cost = uncached * rates.input + rates.request
        cache_cost = cache_read * rates.cache_read + cache_write * rates.cache_write
        output_cost = answer * rates.output + reasoning * rates.reasoning
        costs = {
            "cost_usd": input_cost + cache_cost + output_cost,
            "input_cost_usd": input_cost,
            "output_cost_usd": output_cost,
            "cache_cost_usd": cache_cost,
            "cache_savings_usd": cached * rates.input - cache_cost,
        }
        unknown = np.flatnonzero(~np.isfinite(costs["cost_usd"]))
        for column in costs.values():
            column[unknown] = np.nan
        return costs

    def _rates(self, texts: Texts, calls: Table, input_tokens: Column) -> Column:
        """An array for each field of `Rates`, with each call's rate in it."""
        names = [calls[name] for name in ("provider", "response_model", "request_model")]
        distinct, group = factorize(mix(*names))
        example = examples(group, len(distinct))

        tables = [np.array([UNPRICED])]
        rows = np.zeros(len(calls), np.int64)
        first_rows = np.zeros(len(distinct), np.int64)
        next_row = 1
        for number, spelled in enumerate(zip(*(texts.strings_of(ids[example]) for ids in names), strict=True)):
            if tariff := self._tariff(*(name[:_LONGEST_NAME].strip().lower() for name in spelled)):
                tables.append(tariff.rows)
                first_rows[number] = next_row
                next_row += len(tariff.rows)
                if len(tariff.rows) > 1:
                    own = np.flatnonzero(group == number)
                    rows[own] = tariff.row_of(calls["start"][own].astype(np.int64), input_tokens[own])
        return np.concatenate(tables).T.take(rows + first_rows.take(group), axis=1)

    def _find_tariff(self, provider: str, response_model: str, request_model: str) -> Tariff | None:
        overrides = [entry for entry in self._overrides if entry.names(provider, response_model, request_model)]
        listed = find_model(provider, response_model) or find_model(provider, request_model)
        if not overrides and not listed:
            return None

        def rates_at(moment: datetime, input_tokens: int) -> Rates:
            if override := next((entry for entry in overrides if entry.covers(moment, input_tokens)), None):
                return override.rates
            return listed_rates(listed, moment, input_tokens) if listed else UNPRICED

        dates, times, tiers = breaks_of(listed) if listed else Breaks()
        dates |= {entry.since for entry in overrides}
        tiers |= {entry.above_input_tokens for entry in overrides if entry.above_input_tokens is not None}
        return Tariff(Breaks(dates, times, tiers), rates_at)


def _rest(whole: Column, parts: Column) -> Column:
    """The tokens outside `parts`. A whole that is smaller than its parts was reported without them."""
    rest = whole - parts
    short = np.flatnonzero(rest < 0)
    rest[short] = np.where(whole[short] < 0, np.nan, whole[short])
    return rest
