"""The admin port: health checks, metrics, the API and the pages."""

import ssl

from aiohttp import web

from ..pipeline.http_server import HttpServer
from .prometheus import metrics_handler
from .web.access import Guard
from .web.routes import add_routes
from .workspace import Workspace


def serve_admin(workspace: Workspace, endpoint: str, tls: ssl.SSLContext | None = None) -> HttpServer:
    """Tokens and hosts are those of the workspace's config at the time of each request."""

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        lanes = workspace.engine.lanes.values() if workspace.is_daemon else ()
        reasons = {reason for lane in lanes if (reason := lane.spool.why_full())}
        return web.Response(status=503 if reasons else 200, text=f"{'; '.join(reasons) or 'ok'}\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness)])
    if workspace.is_daemon:
        app.router.add_get("/metrics", metrics_handler(workspace.engine, workspace.series))
    add_routes(app, workspace, Guard(workspace, endpoint))
    server = HttpServer(app, endpoint, tls)
    host, _, port = server.endpoint.rpartition(":")
    host = "localhost" if host in ("", "0.0.0.0", "[::]") else host
    workspace.pages_url = f"{'https' if tls else 'http'}://{host}:{port}/"
    return server


def address_of_pages(workspace: Workspace) -> str | None:
    return workspace.pages_url
