"""One batch as bytes on disk.

An entry is a header, a layout, each column's raw bytes, and the texts. The header is the magic, the format version,
whether what follows it is encrypted, the length of the layout and of the remainder, and a checksum of all the rest.
The layout is MessagePack: the number of texts, and a `_Described` for each column, in the order in which they follow.
"""

import struct
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from ..batch import Batch
from ..errors import UserError
from ..files import write_durably
from ..privacy.cipher import HEAD_SIZE, OVERHEAD, PLAIN, Cipher
from ..table import Table, is_unknown, unknown
from ..texts import Column, Texts

MAGIC = b"\xf5SPM"
"""It is not UTF-8, so no text inside an entry can pass for the start of one."""
FORMAT = 1
_FIELDS = struct.Struct("<4sHHQQ")
HEADER_SIZE = _FIELDS.size + 8


class Damaged(Exception):
    pass


class _Described(msgspec.Struct, array_like=True, gc=False):
    table: str
    name: str
    dtype: str
    length: int
    written_as: str
    """The numpy type of its bytes. A column that is unknown throughout has none."""


_LAYOUT = msgspec.msgpack.Decoder(tuple[int, list[_Described]])
_ALIGNMENT = 8


def encode(batch: Batch, cipher: Cipher = PLAIN, padded_to: int = 0) -> list[bytes | memoryview]:
    """Only texts that are referred to are written, so a value that was redacted never is."""
    batch = batch.compact()
    _, offsets, texts = batch.texts.array.buffers()
    described, written = _columns(batch)
    layout = msgspec.msgpack.encode((len(batch.texts), described))
    numbers = b"".join([layout, bytes(-len(layout) % _ALIGNMENT), offsets, *written])
    body: list[bytes | memoryview] = [numbers, memoryview(texts)]
    sealed = bool(cipher.key_id)
    if (spare := padded_to - HEADER_SIZE - sum(map(len, body)) - OVERHEAD * sealed) > 0:
        body.append(bytes(spare))
    if sealed:
        body = [cipher.seal(b"".join(body))]
    fields = _FIELDS.pack(MAGIC, FORMAT, sealed, len(layout), sum(map(len, body)) - len(layout))
    return [fields + _checksum(fields, *body), *body]


def _columns(batch: Batch) -> tuple[list[_Described], list[Any]]:
    """A part of a batch never takes more bytes than the whole, which erasing in place relies on."""
    absent, present = [], []
    for table_name, table in batch.tables.items():
        for name, column in table.columns.items():
            described = partial(_Described, table_name, name, column.dtype.str, len(column))
            if is_unknown(column):
                absent.append(described(""))
            else:
                # Only in the longest table does narrowing save more than it costs.
                written = np.ascontiguousarray(_narrowed(column) if table is batch.attributes else column)
                present.append((described(written.dtype.str), written))
    present.sort(key=lambda each: -each[1].itemsize)  # So each is aligned.
    return absent + [each for each, _ in present], [written for _, written in present]


def _narrowed(column: Column) -> Column:
    if column.dtype.kind != "i":
        return column
    return column.astype(np.min_scalar_type(min(int(column.min()), ~int(column.max()))))


def size_of(header: bytes) -> int:
    """The length of the entry that begins with `header`."""
    if len(header) < HEADER_SIZE or not header.startswith(MAGIC):
        raise Damaged
    *_, layout_size, remainder = _FIELDS.unpack_from(header)
    return HEADER_SIZE + layout_size + remainder


def decode(entry: bytes, cipher: Cipher = PLAIN) -> Batch:
    view = memoryview(entry)
    if size_of(entry[:HEADER_SIZE]) != len(entry) or not _is_sound(view):
        raise Damaged
    _, version, sealed, layout_size, _ = _FIELDS.unpack_from(entry)
    if version > FORMAT:
        raise UserError(f"The spool has format {version}, and this Spanmill reads up to {FORMAT}. Upgrade Spanmill.")
    body = memoryview(cipher.open(entry[HEADER_SIZE:])) if sealed else view[HEADER_SIZE:]
    text_count, columns = _LAYOUT.decode(body[:layout_size])
    position = layout_size + -layout_size % _ALIGNMENT
    offsets = np.frombuffer(body, np.int64, text_count + 1, position)
    position += offsets.nbytes
    tables: defaultdict[str, Table] = defaultdict(Table)
    for each in columns:
        if each.written_as:
            written = np.frombuffer(body, each.written_as, each.length, position)
            position += written.nbytes
            column = written.astype(each.dtype)  # A view would keep the whole entry alive.
        else:
            column = unknown(each.length, each.dtype)
        tables[each.table].columns[each.name] = column
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(body[position:])]
    return Batch.of(Texts(pa.Array.from_buffers(pa.large_binary(), text_count, buffers)), tables)


def save(path: Path, batch: Batch, cipher: Cipher = PLAIN) -> None:
    write_durably(path, encode(batch, cipher))


def load(path: Path, cipher: Cipher = PLAIN) -> Batch:
    return decode(path.read_bytes(), cipher)


def require_key(path: Path, cipher: Cipher) -> None:
    """Raises `UserError` if the file's first entry is sound, and encrypted with a key that `cipher` lacks."""
    with path.open("rb") as file:
        start = file.read(HEADER_SIZE + HEAD_SIZE)
        if len(start) < HEADER_SIZE + HEAD_SIZE or not start.startswith(MAGIC) or not _FIELDS.unpack_from(start)[2]:
            return
        try:
            cipher.require_key(start[HEADER_SIZE:], str(path))
        except UserError:
            if _is_sound(memoryview(start + file.read())[: size_of(start)]):
                raise


def _is_sound(entry: memoryview) -> bool:
    return _checksum(entry[: _FIELDS.size], entry[HEADER_SIZE:]) == entry[_FIELDS.size : HEADER_SIZE]


def _checksum(*parts: bytes | memoryview) -> bytes:
    hasher = xxh3_64()
    for part in parts:
        hasher.update(part)
    return hasher.digest()
