"""Makes token counts mean the same everywhere: input includes the cache, and output includes reasoning."""

from collections.abc import Mapping

import numpy as np

from ...pipeline.texts import Column
from ...pipeline.vocabulary import TOKEN_COUNTS, Kind


def settle_usage(columns: Mapping[str, Column]) -> dict[str, Column]:
    counts = np.rint([columns[name] for name in TOKEN_COUNTS])
    used, made, total = counts[0], counts[1], columns["total_tokens"]
    cache_read, cache_write, reasoning = np.fmax(counts[2:], 0)
    cached = cache_read + cache_write
    # A part was left out if it is larger than its whole, or if the total only adds up with it.
    rest = total - used - made
    both = rest == cached + reasoning
    used += cached * ((cached > used) | (rest == cached) | both | (used == columns["uncached_input_tokens"]))
    made += reasoning * ((reasoning > made) | ((rest == reasoning) & (rest != cached)) | both)
    np.copyto(used, columns["uncached_input_tokens"] + cached, where=np.isnan(used))
    np.copyto(used, total, where=np.isnan(used) & (columns["kind"] == int(Kind.embedding)))
    # No call has an empty input: zeros are what some libraries write when a stream brought no usage.
    counts[:, (used == 0) & ~(made > 0)] = np.nan
    return dict(zip(TOKEN_COUNTS, counts, strict=True))
