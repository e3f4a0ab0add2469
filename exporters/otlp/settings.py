"""The settings of the exporters that speak OTLP."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ...pipeline.auth import Auth
from ...pipeline.batch import Signal
from ...pipeline.headers import Headers
from ...pipeline.settings import Duration, Settings, needless, split_endpoint, unsupported
from ...pipeline.spool.settings import MIB
from ...pipeline.tls import ClientTls, GrpcClientTls

SPOOLED = needless("sending_queue retry_on_failure", "data waits in the spool, and is retried until it is taken")


def _url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL, as in https://host:4318")
    return url


Url = Annotated[str, AfterValidator(_url)]
_NONE_IF_EMPTY = BeforeValidator(lambda name: name or "none")


class Forwarding(Settings):
    content: Literal["inline", "reference"] = "inline"
    """`reference` sends `KEY_ref`, which names the stored payloads, in place of each message or large value."""
    normalized_attributes: bool = True
    """Add what `normalize` read under the GenAI conventions' names, where a span lacks them."""
    edges: bool = True
    """Add the edges that `causal_edges` found as span links."""


class Connection(Settings):
    headers: Headers = {}
    """Sent with every request."""
    auth: Auth | None = None
    """The extension whose token is sent with every request."""
    timeout: Duration = 30
    """How long the backend may take to answer before the request is sent again. 0 is no limit."""
    max_request_size: int = Field(default=4 * MIB, ge=1024)
    """In bytes before compression. Only a single larger record exceeds it."""

    collector_options = [
        SPOOLED,
        needless("read_buffer_size write_buffer_size", "buffers are sized by the library"),
        unsupported("middlewares", "remove it", unless=[[]]),
    ]

    def current_headers(self) -> dict[str, str]:
        headers = {name.lower(): value.get_secret_value() for name, value in self.headers.items()}
        if self.auth:
            headers[self.auth.bearer.header.lower()] = self.auth.bearer.values()[0]
        return headers


class Keepalive(Settings):
    time: Duration = 10
    """How long a connection may be silent before it is pinged."""
    timeout: Duration = 10
    """How long the answer to a ping may take."""
    permit_without_stream: bool = False
    """Ping even between requests."""


class GrpcConnection(Connection):
    compression: Annotated[Literal["gzip", "deflate", "none"], _NONE_IF_EMPTY] = "gzip"
    """How requests are compressed."""
    tls: GrpcClientTls = ClientTls()
    """TLS is on unless `insecure` is set, or the endpoint starts with `http://`."""
    keepalive: Keepalive | None = None
    """Pings that find a dead connection early."""
    wait_for_ready: bool = False
    """Wait up to `timeout` for a connection, rather than fail at once and try again."""
    balancer_name: Literal["round_robin", "pick_first"] = "round_robin"
    """How requests are spread over the addresses of the endpoint's name."""
    authority: str = ""
    """The `:authority` header, if not the endpoint."""
    user_agent: str = "spanmill"
    """What the `user-agent` header starts with."""


class GrpcSettings(Forwarding, GrpcConnection):
    """Forwards OTLP over gRPC."""

    endpoint: str
    """The backend, as `host:4317`."""

    @field_validator("endpoint")
    @classmethod
    def _has_a_port(cls, endpoint: str) -> str:
        if not endpoint.startswith("unix:"):
            split_endpoint(endpoint.rstrip("/").rpartition("//")[2].lstrip("/"))
        return endpoint


class HttpSettings(Forwarding, Connection):
    """Forwards OTLP over HTTP."""

    endpoint: Url | None = None
    """The backend, as `https://host:4318`. `/v1/traces`, `/v1/logs` or `/v1/metrics` is appended."""
    traces_endpoint: Url | None = None
    """The whole URL for traces."""
    logs_endpoint: Url | None = None
    """The whole URL for logs."""
    metrics_endpoint: Url | None = None
    """The whole URL for metrics."""
    compression: Annotated[Literal["gzip", "deflate", "zstd", "none"], _NONE_IF_EMPTY] = "gzip"
    """How requests are compressed."""
    encoding: Literal["proto", "json"] = "proto"
    """Of the request body."""
    tls: ClientTls = ClientTls()
    """For `https` endpoints."""
    proxy_url: Url | None = None
    """Instead of the one in `HTTPS_PROXY` or `HTTP_PROXY`."""

    collector_options = [
        needless("compression_params", "the quickest level is used"),
        needless("profiles_endpoint", "Spanmill takes no profiles"),
        needless("max_idle_conns max_idle_conns_per_host max_conns_per_host idle_conn_timeout", "it keeps one open"),
        needless("http2_read_idle_timeout http2_ping_timeout force_attempt_http2", "requests use HTTP/1.1"),
        unsupported("disable_keep_alives", "add the header `Connection: close`", unless=[False]),
        unsupported("cookies", "send the cookie under `headers`", unless=[{"enabled": False}]),
    ]

    @model_validator(mode="after")
    def _has_an_endpoint(self) -> Self:
        if not self.signals:
            raise ValueError("set `endpoint`, as in https://host:4318")
        return self

    @property
    def signals(self) -> list[Signal]:
        return [signal for signal in Signal if self.url_for(signal)]

    def url_for(self, signal: Signal) -> str | None:
        own = getattr(self, f"{signal.name}_endpoint")
        return own or (self.endpoint and f"{self.endpoint.rstrip('/')}/v1/{signal.name}")
