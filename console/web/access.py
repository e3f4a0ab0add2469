"""Who is asking, and whether the request really comes from them."""

import hmac
import time
from collections.abc import Iterator
from enum import IntEnum
from hashlib import sha256
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web

from ...pipeline.auth import same_secret
from ...pipeline.config.admin import AdminSettings, is_on_loopback
from ...pipeline.settings import split_endpoint
from ..workspace import Workspace

_SIGNED_IN_SECONDS = 12 * 3600


class Access(IntEnum):
    none = 0
    totals = 1
    content = 2


class Reader(NamedTuple):
    access: Access
    name: str
    """For the audit log."""
    has_cookie: bool = False


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Guard:
    def __init__(self, workspace: Workspace, endpoint: str) -> None:
        self._workspace, self._endpoint = workspace, endpoint

    @property
    def _settings(self) -> AdminSettings:
        return self._workspace.config.service.admin

    def reader_of(self, request: web.Request) -> Reader:
        """Raises `Refused` if another site may be behind the request."""
        self._check_origin(request)
        # During a reload, the config may be that of another port.
        if self._settings.is_open and is_on_loopback(self._endpoint):
            return Reader(Access.content, f"no token, from {request.remote}")
        scheme, _, presented = request.headers.get("Authorization", "").partition(" ")
        has_cookie = scheme.lower() != "bearer"
        cookie = request.cookies.get(_cookie_name(request), "")
        for access, token in self._tokens():
            if _is_current_pass(cookie, token) if has_cookie else same_secret(presented.strip(), token):
                return Reader(access, f"{access.name} token, from {request.remote}", has_cookie)
        return Reader(Access.none, "")

    def sign_in(self, request: web.Request, presented: str, response: web.StreamResponse) -> bool:
        """Browsers send a host's cookies to all its ports, so the cookie holds a pass that expires, not the token."""
        for _, token in self._tokens():
            if same_secret(presented.strip(), token):
                value = _pass(token, str(int(time.time()) + _SIGNED_IN_SECONDS))
                secure = request.secure or request.headers.get("Origin", "").startswith("https:")
                response.set_cookie(_cookie_name(request), value, httponly=True, samesite="Lax", secure=secure)
                return True
        return False

    def sign_out(self, request: web.Request, response: web.StreamResponse) -> None:
        response.del_cookie(_cookie_name(request))

    def _tokens(self) -> Iterator[tuple[Access, str]]:
        for access, token in ((Access.content, self._settings.token), (Access.totals, self._settings.totals_token)):
            if token:
                yield access, token.get_secret_value()

    def _check_origin(self, request: web.Request) -> None:
        """Any site can point a name of its own at this machine, but an IP address is nobody's to point."""
        host = request.headers.get("Host", "").lower()
        own_names = ("localhost", split_endpoint(self._endpoint)[0].lower(), *self._settings.allowed_hosts)
        if (name := _name_in(host)) not in own_names and not _is_address(name):
            raise Refused(403, "This host name is not in `service.admin.allowed_hosts` (SPANMILL_ADMIN_HOSTS).")
        origin = request.headers.get("Origin", f"//{host}").lower().partition("//")[2]
        if origin != host:
            raise Refused(403, "Requests from other sites are refused. A proxy must pass the Host header on.")


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _cookie_name(request: web.Request) -> str:
    """Two Spanmills on one machine must not sign each other out."""
    return "spanmill_" + sha256(request.host.encode(errors="replace")).hexdigest()[:8]


def _pass(token: str, expiry: str) -> str:
    return f"{expiry}.{hmac.new(token.encode(), f'signed in until {expiry}'.encode(), sha256).hexdigest()}"


def _is_current_pass(cookie: str, token: str) -> bool:
    expiry = cookie.partition(".")[0]
    is_current = expiry.isascii() and expiry.isdigit() and len(expiry) < 20 and int(expiry) > time.time()
    return is_current and same_secret(cookie, _pass(token, expiry))
