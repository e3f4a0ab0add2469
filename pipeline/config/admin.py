"""The `service.admin` section."""

import re
from ipaddress import ip_address
from typing import Any, Self

from pydantic import SecretStr, field_validator, model_validator

from ..settings import Endpoint, Settings, split_endpoint
from ..tls import ServerTls

_TOKEN = re.compile(r"[!-~]{16,}")


class AdminSettings(Settings):
    endpoint: Endpoint = "127.0.0.1:4319"
    """Where health checks, metrics, the API and the pages are served. Beyond loopback, it takes a token."""
    token: SecretStr | None = None
    """Opens everything, content included. Once either token is set, only the health checks need none."""
    totals_token: SecretStr | None = None
    """Opens tokens, cost, timing and outcomes, but no content, attribute, status message or search."""
    allowed_hosts: tuple[str, ...] = ()
    """The names under which it may be reached, besides `localhost`, the endpoint's and IP addresses: a list, or one
    text with commas between them."""
    tls: ServerTls | None = None
    """Serve HTTPS."""

    @field_validator("token", "totals_token", mode="before")
    @classmethod
    def _unset_if_blank(cls, token: Any) -> str | None:
        text = "" if token is None else str(token).strip()
        if text and not _TOKEN.fullmatch(text):
            raise ValueError("a token has 16 or more ASCII characters and no space; `openssl rand -hex 32` makes one")
        return text or None

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _listed(cls, hosts: Any) -> list[str]:
        names = [str(name).strip().lower() for name in (hosts if isinstance(hosts, list) else str(hosts).split(","))]
        if any(re.search(r"[/:*\s]", name) for name in names):
            raise ValueError("give whole names without scheme or port, as in spanmill.example.com")
        return list(filter(None, names))

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if self.is_open and not is_on_loopback(self.endpoint):
            raise ValueError(
                f"{self.endpoint} can be reached from other machines, so it takes a `token` or a `totals_token`; "
                "the shipped configs read them from SPANMILL_ADMIN_TOKEN and SPANMILL_ADMIN_TOTALS_TOKEN"
            )
        if self.token and self.token == self.totals_token:
            raise ValueError("`token` and `totals_token` must differ")
        return self

    @property
    def is_open(self) -> bool:
        return not (self.token or self.totals_token)


def is_on_loopback(endpoint: str) -> bool:
    host = split_endpoint(endpoint)[0]
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
