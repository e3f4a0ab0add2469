"""The daemon's ports besides its receivers': the admin port, and a Collector config's health checks and metrics."""

import contextlib
import ssl
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from aiohttp import web

from ..pipeline.config.extensions import HealthCheck
from ..pipeline.config.load import Config
from ..pipeline.http_server import HttpServer
from .admin import serve_admin
from .prometheus import metrics_handler
from .workspace import Workspace


class _Plan(NamedTuple):
    """A port stays open while its plan is equal. No two TLS contexts are, so a reload takes up new certificates."""

    endpoint: str
    tls: ssl.SSLContext | None = None
    health: HealthCheck | None = None


class Ports:
    def __init__(self, workspace: Workspace) -> None:
        """Return once listening."""
        self._workspace, self._started = workspace, time.time()
        self._plans: dict[str, _Plan] = {}
        self._servers: dict[str, HttpServer] = {}
        self._follow(_plans_of(workspace.config))

    @contextlib.contextmanager
    def moving_to(self, config: Config) -> Iterator[None]:
        """Open and close ports as `config` asks. If that or the body fails, the former ones come back."""
        former = dict(self._plans)
        try:
            self._follow(_plans_of(config))
            yield
        except Exception:
            self._follow(former)
            raise

    def stop(self) -> None:
        self._follow({})

    def _follow(self, plans: dict[str, _Plan]) -> None:
        endpoints = self._workspace.engine.shared["endpoints"]
        for id in [id for id, plan in self._plans.items() if plans.get(id) != plan]:
            self._servers.pop(id).stop()
            del self._plans[id], endpoints[id]
        for id, plan in plans.items():
            if id not in self._plans:
                server = self._serve(id, plan)
                self._servers[id], self._plans[id], endpoints[id] = server, plan, server.endpoint

    def _serve(self, id: str, plan: _Plan) -> HttpServer:
        if id == "admin":
            return serve_admin(self._workspace, plan.endpoint, plan.tls)
        app = web.Application()
        app.add_routes([self._health_route(plan.health) if plan.health else self._metrics_route()])
        return HttpServer(app, plan.endpoint, plan.tls)

    def _health_route(self, settings: HealthCheck) -> web.RouteDef:
        async def answer(_: web.Request) -> web.Response:
            if settings.response_body.healthy is not None:
                return web.Response(text=settings.response_body.healthy)
            since, uptime = datetime.fromtimestamp(self._started, UTC), time.time() - self._started
            return web.json_response(
                {"status": "Server available", "upSince": since.isoformat(), "uptime": f"{uptime:.3f}s"}
            )

        # As in the Collector, a path that ends in a slash takes everything below it.
        return web.get(settings.path + "{rest:.*}" * settings.path.endswith("/"), answer)

    def _metrics_route(self) -> web.RouteDef:
        # This port asks for no token, so the series on the agents' cost and quality stay on the admin port.
        return web.get("/metrics", metrics_handler(self._workspace.engine, agents=None))


def _plans_of(config: Config) -> dict[str, _Plan]:
    admin, metrics = config.service.admin, config.service.telemetry.metrics
    plans = {"admin": _Plan(admin.endpoint, admin.tls and admin.tls.ssl_context())}
    for id, extension in config.extensions.items():
        if isinstance(extension, HealthCheck):
            plans[id] = _Plan(extension.endpoint, extension.tls and extension.tls.ssl_context(), extension)
    return plans | {f"telemetry {number}": _Plan(endpoint) for number, endpoint in enumerate(metrics.endpoints, 1)}
