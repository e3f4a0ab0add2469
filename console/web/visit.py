"""One request, as handlers see it. They run on a thread, since the store is slow and the port is shared."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import structlog
from aiohttp import web

from ...analysis.duplicate_runs import with_duplicates
from ...analysis.period import BEGINNING, END, moment
from ...analysis.previews import with_previews, with_troubles
from ...analysis.run import Row
from ...analysis.run_filter import RunFilter
from ...analysis.run_lookup import NoSuchRun
from ...analysis.store import Store
from ...pipeline.errors import UserError
from ...pipeline.privacy.audit import asking
from ...pipeline.stage import without_message
from ..workspace import Workspace, read
from .access import Access, Reader, Refused
from .routes import find

log = structlog.get_logger()


@dataclass
class Visit:
    workspace: Workspace
    store: Store
    request: web.Request
    reader: Reader
    body: bytes
    known: set[str] = field(default_factory=set)
    """The parameters that have been asked for."""

    @property
    def sees_content(self) -> bool:
        return self.reader.access >= Access.content

    def part(self, name: str) -> str:
        return self.request.match_info[name]

    def text(self, name: str) -> str | None:
        self.known.add(name)
        return self.request.query.get(name, "").strip() or None

    def choice(self, name: str, options: Collection[str]) -> str:
        """The first option is the default."""
        if (chosen := self.text(name) or next(iter(options))) not in options:
            raise UserError(f"`{name}` is one of {', '.join(options)}.")
        return chosen

    def flag(self, name: str) -> bool:
        return self.choice(name, ("0", "1", "false", "true")) in ("1", "true")

    def whole(self, name: str, default: int, least: int, most: int) -> int:
        text = self.text(name) or str(default)
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise UserError(f"`{name}` is a whole number from {least:,} to {most:,}.")
        return int(text)

    def dollars(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        try:
            amount = float(text.removeprefix("$"))
        except ValueError:
            amount = math.nan
        if not math.isfinite(amount):
            raise UserError(f"`{name}` is an amount in US dollars, such as 0.05.")
        return amount

    def period(self, since: str | None = None) -> tuple[datetime, datetime]:
        since = self.text("since") or since
        return moment(None if since == "all" else since, BEGINNING), moment(self.text("until"), END)

    def wanted_runs(self) -> RunFilter:
        if self.text("q") and not self.sees_content:
            raise Refused(403, "Search reads content, which the totals token does not open.")
        return RunFilter(
            *self.period(),
            errors_only=self.flag("errors"),
            agent_name=self.text("agent"),
            model=self.text("model"),
            session_id=self.text("session"),
            user_id=self.text("user"),
            finding=self.text("finding"),
            min_cost=self.dollars("min_cost"),
            max_cost=self.dollars("max_cost"),
            search=self.text("q"),
        )

    def described(self, runs: list[Row]) -> list[Row]:
        """With all that a list may tell this reader."""
        runs = with_duplicates(self.store, with_troubles(self.store, runs))
        return with_previews(self.store, runs) if self.sees_content else runs

    def link(self, path: str | None = None, **changes: Any) -> str:
        """This address, or `path` with this query. A change to None removes the parameter."""
        query = urlencode({name: value for name, value in ({**self.request.query} | changes).items() if value})
        return (path or self.request.path) + f"?{query}" * bool(query)


def answer(name: str, workspace: Workspace, request: web.Request, reader: Reader, body: bytes) -> web.Response:
    def handle(store: Store) -> web.Response:
        try:
            return find(name)(Visit(workspace, store, request, reader, body))
        except UserError as error:
            raise Refused(404 if isinstance(error, NoSuchRun) else 400, str(error)) from None

    try:
        with asking(reader.name, "api" if name.startswith("api.") else "pages"):
            return read(workspace, handle)
    except Refused:
        raise
    except UserError as error:
        raise Refused(503, str(error)) from None
    except Exception as error:
        log.error("a request failed", handler=name, error=without_message(error))
        raise Refused(500, "Spanmill could not answer this. Its log says where it failed.") from None
