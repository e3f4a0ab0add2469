"""Writes that survive a power cut."""

import os
from collections.abc import Iterable
from pathlib import Path

_LARGEST_WRITE = 512 * 1024
"""Linux caches a larger one in huge pages, which a virtual machine often has to get from its host at twice the cost."""


def write_durably(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Afterwards `path` holds all of the chunks, or is as it was. Only its owner can read it."""
    draft = path.with_name(path.name + ".draft")
    try:
        with open(draft, "wb", 0, opener=open_private) as file:
            write_through(file.fileno(), chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def write_through(descriptor: int, chunks: Iterable[bytes | memoryview]) -> None:
    """Return once the chunks are on the disk."""
    for rest in map(memoryview, chunks):
        while rest:
            rest = rest[os.write(descriptor, rest[:_LARGEST_WRITE]) :]
    os.fsync(descriptor)


def open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> Path:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync_folder(folder.parent)
    return folder
