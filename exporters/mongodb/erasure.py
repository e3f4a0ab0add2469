"""Finds and erases a subject's payloads, and keeps the store's tombstones."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from ...pipeline.privacy.cipher import Cipher
from ...pipeline.privacy.erasure import Doomed, Subject
from ...pipeline.privacy.tombstones import Tombstone
from .documents import payloads_in

_IDS_A_FILTER = 50_000


class MongoErasure:
    is_shared = True

    def __init__(self, database: Any) -> None:
        self._payloads, self._tombstones = database.payloads, database.tombstones

    def count_tombstones(self) -> int:
        return self._tombstones.count_documents({})

    def read_tombstones(self) -> list[Tombstone]:
        return msgspec.convert(list(self._tombstones.find()), list[Tombstone])

    def add_tombstones(self, stones: Collection[Tombstone]) -> None:
        self._tombstones.insert_many(map(msgspec.structs.asdict, stones))

    def find(self, subject: Subject, cipher: Cipher) -> Doomed:
        """Payloads name no user or session, so only a value is found here."""
        doomed = Doomed()
        if subject.kind != "value":
            return doomed
        # The server cannot see into a sealed payload, nor across the cut between two chunks.
        in_plain_text = {"text": {"$regex": b"|".join(subject.spellings).decode()}}
        for found in self._payloads.find({"$or": [in_plain_text, {"sealed": {"$exists": True}}, {"chunk": 0}]}):
            name = {"trace_id": found["trace_id"], "digest": found["digest"]}
            for digest, text in payloads_in(self._payloads.find(name) if "chunk" in found else [found], cipher).items():
                if subject.is_in(text):
                    doomed.add_payload(found["trace_id"], digest)
        return doomed

    def count(self, doomed: Doomed) -> dict[str, int]:
        return {"payloads": sum(map(self._payloads.count_documents, _filters(doomed)))}

    def erase(self, doomed: Doomed) -> None:
        for some in _filters(doomed):
            self._payloads.delete_many(some)


def _filters(doomed: Doomed) -> Iterator[dict[str, Any]]:
    """The doomed traces' payloads, and the doomed ones outside any trace."""
    yield from ({"trace_id": some} for some in _any_of([each.hex() for each in doomed.traces]))
    yield from ({"trace_id": "", "digest": some} for some in _any_of([f"{each:016x}" for each in doomed.payloads]))


def _any_of(ids: list[str]) -> Iterator[dict[str, list[str]]]:
    return ({"$in": ids[at : at + _IDS_A_FILTER]} for at in range(0, len(ids), _IDS_A_FILTER))
