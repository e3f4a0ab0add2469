"""Stores payloads in MongoDB, a document each."""

from itertools import islice

import structlog

from ...migrations.facts import check_payload_key, check_pii_key
from ...migrations.mongodb import Facts, is_indexed, migrate
from ...pipeline.batch import Batch
from ...pipeline.components import Context
from ...pipeline.errors import Rejected, UserError
from ...pipeline.privacy.gate import Gate
from ...pipeline.privacy.safeguards import Safeguards
from .connection import MongoSettings, open_database
from .documents import Document, documents_of
from .erasure import MongoErasure
from .retention import set_retention

log = structlog.get_logger()

_DOCUMENTS_AN_INSERT = 2000
_DUPLICATE_KEY = 11000
_BAD_DATA = {2, 121, 10334}
_WRONG_CREDENTIALS = {13, 18}


class MongoExporter:
    Config = MongoSettings
    honours_tombstones = True

    def __init__(self, config: MongoSettings, context: Context) -> None:
        from pymongo import errors

        self._context, self._errors = context, errors
        self._safeguards: Safeguards = context.shared["safeguards"]
        self._database = open_database(config)
        self._gate: Gate | None = None
        try:
            self._gate = self._prepare()
        except errors.PyMongoError as error:
            log.warning("MongoDB is not reachable; spooling until it is", exporter=context.id, error=str(error))

    def _prepare(self) -> Gate:
        try:
            migrate(self._database)
        except self._errors.OperationFailure as error:
            if error.code in _WRONG_CREDENTIALS:
                raise UserError("MongoDB refused the user name or password. Correct the connection string.") from None
            raise
        facts = Facts(self._database)
        check_pii_key("MongoDB", facts, self._context.shared.get("pii_key_fingerprint"))
        check_payload_key("MongoDB", facts, self._safeguards.cipher)
        set_retention(self._database, self._safeguards.retention)
        return Gate(self._safeguards, MongoErasure(self._database))

    def export(self, batch: Batch) -> None:
        if self._gate and not is_indexed(self._database):
            self._gate = None  # The collection was dropped, so it is prepared again.
        self._gate = self._gate or self._prepare()
        self._gate.let_through(batch, self._write)

    def _write(self, batch: Batch) -> None:
        documents = documents_of(batch, self._safeguards.cipher)
        while some := list(islice(documents, _DOCUMENTS_AN_INSERT)):
            self._insert(some)

    def _insert(self, documents: list[Document]) -> None:
        try:
            self._database.payloads.insert_many(documents, ordered=False)
        except self._errors.BulkWriteError as error:
            # A payload that is already there is the same payload. The error's own text quotes documents.
            failures = error.details["writeErrors"]
            codes = {failure["code"] for failure in failures} - {_DUPLICATE_KEY}
            if codes - _BAD_DATA or error.details["writeConcernErrors"]:
                raise ConnectionError(f"MongoDB did not confirm a write (codes {sorted(codes)})") from None
            if codes:
                raise Rejected(f"MongoDB refused payloads (codes {sorted(codes)})") from None
            self._renew([documents[failure["index"]] for failure in failures])

    def _renew(self, documents: list[Document]) -> None:
        """A payload that has come again must last as long as the record that brought it."""
        ids, latest = [each["_id"] for each in documents], max(each["received"] for each in documents)
        self._database.payloads.update_many({"_id": {"$in": ids}}, {"$max": {"received": latest}})

    def close(self) -> None:
        self._database.client.close()
