"""Folds flattened families, such as `llm.input_messages.N.*`, into one attribute with a piece per message."""

from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ...pipeline.batch import OWN, Batch
from ...pipeline.table import Table, examples, factorize, mix, ranges, run_starts
from ...pipeline.texts import TEXT, Column, Texts, take_texts
from ...pipeline.values import ValueType, read, to_json
from ...pipeline.vocabulary import Slot
from .pieces import with_pieces
from .planner import Planner
from .sources import parse_json

_encoder = msgspec.json.Encoder()
_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode


def fold_families(batch: Batch, planner: Planner) -> Batch:
    members = {key_id: member for key_id, key in batch.keys.items() if (member := planner.member_of(key))}
    if not members:
        return batch
    attributes, texts = batch.attributes, batch.texts
    families = {name: place for place, name in enumerate({member.family for member in members.values()})}
    fields = {name: place for place, name in enumerate({member.field for member in members.values()})}
    by_member = np.array([(families[m.family], m.number, fields[m.field]) for m in members.values()])
    by_key = np.full(len(texts), -1)
    by_key[list(members)] = np.arange(len(members))
    member = by_key.take(attributes["key"])
    kept = (member < 0) | (attributes["item"] != OWN) | (attributes["slot"] == int(Slot.PLAIN))
    rows = np.flatnonzero(~kept)
    if not len(rows):
        return batch
    family, number, field = by_member.T.take(member[rows], axis=1)
    group = attributes["record"][rows] * len(families) + family
    order = np.argsort(group << 20 | number, kind="stable")
    rows, group, number, field = rows[order], group[order], number[order], field[order]

    messages = np.flatnonzero(run_starts(group, number))
    cells = Table(field=field, type=attributes["type"][rows], value=attributes["value"][rows])
    pieces = _build_objects(texts, list(fields), cells, messages)
    first_messages = np.flatnonzero(run_starts(group[messages]))
    firsts = messages[first_messages]
    frames = Table(
        key=texts.add(list(families))[group[firsts] % len(families)],
        type=np.full(len(firsts), ValueType.FOLDED, np.uint8),
        value=_build_frames(texts, number[messages], first_messages),
    )
    counts = np.diff(first_messages, append=len(messages))
    return replace(batch, attributes=with_pieces(attributes, rows[firsts], frames, counts, pieces, kept))


def _build_objects(texts: Texts, fields: list[str], cells: Table, starts: Column) -> Column:
    """The text id of a JSON object for each run of cells."""
    typed_values = cells["type"].astype(np.int64) << 32 | cells["value"]
    rows, counts, places = _distinct_runs(starts, cells["field"] << 40 | typed_values)
    distinct, value_places = factorize(typed_values[rows])
    values: list[Any] = texts.strings_of(distinct.astype(TEXT))
    for place in np.flatnonzero(distinct >> 32 != int(ValueType.STRING)).tolist():
        values[place] = _typed(int(distinct[place] >> 32), values[place].encode())
    names = [opener + _encoder.encode(name) + b":" for name in fields for opener in (b",", b"{")]
    fragments = pa.array([b"", b"}", *names, *map(_encoder.encode, values)], pa.large_binary())
    # Each cell is three fragments: its name, its value, and a brace or nothing.
    ends = np.cumsum(counts)
    picks = np.zeros((len(rows), 3), np.int64)
    picks[:, 0] = 2 + 2 * cells["field"][rows]
    picks[ends - counts, 0] += 1
    picks[:, 1] = 2 + len(names) + value_places
    picks[ends - 1, 2] = 1
    _, offsets, data = take_texts(fragments, picks.ravel()).buffers()
    object_offsets = np.frombuffer(offsets, np.int64, picks.size + 1)[np.append(0, 3 * ends)]
    objects = pa.Array.from_buffers(pa.large_binary(), len(counts), [None, pa.py_buffer(object_offsets), data])
    return texts.add(objects).take(places)


def _typed(kind: int, text: bytes) -> Any:
    """The value, for the encoder. A nested one, such as an embedding, is JSON already unless redaction broke it."""
    return (kind == ValueType.NESTED and parse_json(text, _decode_raw)) or to_json(read(kind, text))


def _build_frames(texts: Texts, numbers: Column, starts: Column) -> Column:
    rows, counts, places = _distinct_runs(starts, numbers)
    remaining = iter(numbers[rows].tolist())
    frames = [b"{%s}" % (b'"%d":\0,' * count % tuple(islice(remaining, count)))[:-1] for count in counts.tolist()]
    return texts.add(frames).take(places)


def _distinct_runs(starts: Column, column: Column) -> tuple[Column, Column, Column]:
    """The rows of one example of each distinct run, the examples' lengths, and each run's place among them."""
    counts = np.diff(starts, append=len(column))
    position = np.arange(len(column)) - np.repeat(starts, counts)
    distinct, places = factorize(np.add.reduceat(mix(position, column), starts))
    example = examples(places, len(distinct))
    return ranges(starts[example], counts[example]), counts[example], places
