"""Spreads traces over a tier of collectors so that each trace, with its logs, reaches one of them."""

import socket
import time
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import structlog
from pydantic import Field, model_validator
from xxhash import xxh3_64_intdigest

from ..pipeline.batch import NO_TRACE, Batch
from ..pipeline.components import Context
from ..pipeline.content import digests
from ..pipeline.errors import Busy
from ..pipeline.settings import Duration, Settings, needless, split_endpoint, unsupported
from ..pipeline.table import mix
from ..pipeline.texts import Column
from .otlp.sender import Client, Sender
from .otlp.settings import SPOOLED, GrpcConnection

log = structlog.get_logger()

_DEFAULT_PORT = 4317


class BackendSettings(GrpcConnection):
    timeout: Duration = 10
    """How long a backend may take to answer before the request is sent again."""

    collector_options = [needless("endpoint", "the resolver names the backends")]


class Protocol(Settings):
    otlp: BackendSettings = BackendSettings()
    """How each backend is spoken to, as in `otlp_grpc`."""


class StaticResolver(Settings):
    hostnames: list[str] = Field(min_length=1)
    """The backends, as `host:port`, or `host` for port 4317. Every sender must spell them alike."""


class DnsResolver(Settings):
    hostname: str = Field(min_length=1)
    """A name with an address for each backend, such as a headless Kubernetes service."""
    port: int = Field(default=_DEFAULT_PORT, gt=0, lt=65536)
    """Of every backend."""
    interval: Duration = 5
    """How often the name is looked up."""

    collector_options = [needless("timeout", "the system's resolver has its own")]


class Resolver(Settings):
    static: StaticResolver | None = None
    """A fixed list of backends."""
    dns: DnsResolver | None = None
    """Backends that come and go."""

    collector_options = [unsupported("k8s aws_cloud_map", "use `dns`, with a name that lists every backend")]

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if bool(self.static) == bool(self.dns):
            raise ValueError("set either `static` or `dns`")
        return self


class LoadBalancingSettings(Settings):
    """Sends each trace, with its logs, to one of several collectors."""

    resolver: Resolver
    """Where the backends are."""
    protocol: Protocol = Protocol()
    """How they are spoken to."""
    routing_key: Literal["traceID", "service"] = "traceID"
    """What stays together. With `traceID`, metrics and logs outside any trace go by their resource."""
    failover_after: Duration = 15
    """How long a backend may fail before the others take its share. Until then, later data waits too."""

    collector_options = [
        SPOOLED,
        needless("timeout", "set `protocol.otlp.timeout`"),
        unsupported("routing_attributes", "route by `traceID` or `service`", unless=[[]]),
    ]


@dataclass
class _Backend:
    client: Client
    failing_since: float | None = None
    left_alone_until: float = 0


class LoadBalancingExporter:
    """Rendezvous hashing: senders agree without talking, and a backend that comes or goes moves only its own share."""

    Config = LoadBalancingSettings

    def __init__(self, config: LoadBalancingSettings, context: Context) -> None:
        self._config, self._context = config, context
        self._sender = Sender(context, config.protocol.otlp.max_request_size)
        self._backends: dict[str, _Backend] = {}
        self._next_look_up = 0.0
        if not config.protocol.otlp.tls.insecure:
            config.protocol.otlp.tls.ssl_context()  # A bad file is reported now, not when a backend first appears.
        if static := config.resolver.static:
            self._use({_with_port(name) for name in static.hostnames})

    def export(self, batch: Batch) -> None:
        self._look_up()
        now = time.monotonic()
        names = [name for name, backend in self._backends.items() if backend.left_alone_until <= now]
        names = names or list(self._backends)
        chosen = choose(self._keys(batch), names)
        failures = []
        for number, name in enumerate(names):
            if (share := batch.records["fresh"] & (chosen == number)).any():
                try:
                    self._sender.send(batch.having(fresh=share), self._backends[name].client)
                    self._backends[name].failing_since = None
                except Busy as error:
                    self._note_failure(name)
                    failures.append(error)
        if failures:
            raise failures[0]
        self._sender.finish(batch)

    def _keys(self, batch: Batch) -> Column:
        records = batch.records
        if self._config.routing_key == "service":
            return digests(batch.texts, records["service"])
        in_a_trace = records["trace_id"] != np.void(NO_TRACE)
        return np.where(in_a_trace, mix(records["trace_id"]), digests(batch.texts, records["resource"]))

    def _note_failure(self, name: str) -> None:
        backend, now, patience = self._backends[name], time.monotonic(), self._config.failover_after
        backend.failing_since = backend.failing_since or now
        if now - backend.failing_since >= patience and len(self._backends) > 1:
            # Longer than the pause before the next try, which must go to the others.
            backend.left_alone_until = now + max(patience, 15)
            self._context.counters.add("failovers", exporter=self._context.id)
            log.warning("a backend keeps failing; the others take its share", exporter=self._context.id, backend=name)

    def _look_up(self) -> None:
        if not (dns := self._config.resolver.dns) or (self._backends and time.monotonic() < self._next_look_up):
            return
        self._next_look_up = time.monotonic() + dns.interval
        try:
            hosts = {str(found[4][0]) for found in socket.getaddrinfo(dns.hostname, None, type=socket.SOCK_STREAM)}
        except OSError as error:
            if not self._backends:
                raise Busy(f"{dns.hostname} has no address: {error.strerror}") from None
            return
        # A backend with both kinds of address is still one backend.
        names = {host for host in hosts if ":" not in host} or {f"[{host}]" for host in hosts}
        self._use({f"{name}:{dns.port}" for name in names}, dns.hostname)

    def _use(self, names: set[str], authority: str = "") -> None:
        from .otlp.grpc_client import GrpcClient  # Not at the top: checking a config should not pay for it.

        for name in self._backends.keys() - names:
            self._backends.pop(name).client.close()
        for name in sorted(names - self._backends.keys()):
            self._backends[name] = _Backend(GrpcClient(name, self._config.protocol.otlp, authority))

    def close(self) -> None:
        self._use(set())


def choose(keys: Column, backends: list[str]) -> Column:
    """For each key, the number of the backend with which it hashes highest."""
    seeds = (np.full(len(keys), xxh3_64_intdigest(name.encode()), np.uint64) for name in backends)
    return np.argmax([mix(keys, seed) for seed in seeds], axis=0)


def _with_port(name: str) -> str:
    try:
        split_endpoint(name.rpartition("//")[2])
    except ValueError:
        return f"{name}:{_DEFAULT_PORT}"
    return name
