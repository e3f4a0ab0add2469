"""Splits JSON lists of messages into a frame and pieces."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline.batch import Batch
from ...pipeline.content import HOLE
from ...pipeline.table import Table, examples, factorize, mix, ranges
from ...pipeline.texts import Column, Texts, arrow, numpy, take_texts
from ...pipeline.values import ValueType
from ...pipeline.vocabulary import Slot
from .message_lists import MESSAGE, RecentLists
from .pieces import with_pieces

_SPLIT_SLOTS = np.isin(np.arange(256), (Slot.INPUT, Slot.OUTPUT, Slot.TOOLS, Slot.DOCUMENTS, Slot.OTHER))
_JSON_TYPES = np.isin(np.arange(256), (ValueType.STRING, ValueType.NESTED))
_HOLE = pa.scalar(HOLE, pa.large_binary())


def split_lists(batch: Batch, recent_lists: RecentLists) -> Batch:
    attributes, texts = batch.attributes, batch.texts
    rows = np.flatnonzero(_SPLIT_SLOTS.take(attributes["slot"]) & _JSON_TYPES.take(attributes["type"]))
    rows = rows[attributes["value"][rows] != 0]
    ids, places = np.unique(attributes["value"][rows], return_inverse=True)
    example = rows[examples(places, len(ids))]
    threads = mix(batch.records["trace_id"][attributes["record"][example]], attributes["slot"][example]).tolist()
    found = list(map(recent_lists.find_messages, texts.views(ids), threads))
    counts = np.fromiter(map(len, found), np.int64, len(found)) // MESSAGE.itemsize
    if not counts.any():
        return batch
    frames = np.zeros_like(ids)
    frames[counts > 0], pieces = _cut(
        texts, ids[counts > 0], counts[counts > 0], np.frombuffer(b"".join(found), MESSAGE)
    )
    rows, places = rows[counts[places] > 0], places[counts[places] > 0]
    pieces = pieces[ranges((np.cumsum(counts) - counts)[places], counts[places])]
    everything = np.ones(len(attributes), bool)
    table = with_pieces(attributes, rows, Table(value=frames[places]), counts[places], pieces, everything)
    return replace(batch, attributes=table)


def _cut(texts: Texts, ids: Column, counts: Column, messages: Column) -> tuple[Column, Column]:
    """The text id of each value's frame, and of each message. The values have ascending `ids`."""
    # A value of n messages is cut into a gap, then n times a message and a gap, then whatever follows it in the pool.
    first_gaps = np.append(0, np.cumsum(counts + 1))
    message_stretches = 2 * ranges(first_gaps[:-1], counts) + 1
    places, starts = np.empty(2 * first_gaps[-1], np.int64), texts.starts(ids)
    places[2 * first_gaps[:-1]] = starts
    places[message_stretches] = np.repeat(starts, counts) + messages["start"]
    places[message_stretches + 1] = places[message_stretches] + messages["size"]
    places[2 * first_gaps[1:] - 1] = starts + texts.sizes(ids)
    stretches = texts.cut(places)

    gaps = pa.LargeListArray.from_arrays(arrow(first_gaps), take_texts(stretches, np.arange(0, len(places), 2)))
    frames = pc.call_function("binary_join", [gaps, _HOLE]).dictionary_encode()
    digests, digest_places = factorize(messages["digest"])
    pieces = take_texts(stretches, message_stretches[examples(digest_places, len(digests))])
    return texts.add(frames.dictionary).take(numpy(frames.indices)), texts.add(pieces).take(digest_places)
