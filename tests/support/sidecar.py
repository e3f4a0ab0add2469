"""Spanmill as users run it, and the same within the test's own process, which is quicker."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import grpc

from spanmill.analysis.store import Store
from spanmill.console.control import Remote
from spanmill.console.site import config_path
from spanmill.console.workspace import Workspace, flush, read
from spanmill.pipeline.batch import Signal
from spanmill.pipeline.components import Request
from spanmill.pipeline.otlp.schema import SERVICES

from .servers import Child, post, wait_until
from .telemetry import request, signal_of

SPANMILL = str(Path(sys.executable).with_name("spanmill"))
ANY_PORTS = {f"SPANMILL_{name}_ENDPOINT": "127.0.0.1:0" for name in ("GRPC", "HTTP", "ADMIN")}


def spanmill(*arguments, env=None, check=True, **options):
    """Run the command line to its end."""
    command = [SPANMILL, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=300, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def config_file(folder, config):
    """`config` is the name of a shipped one, a path, or YAML."""
    if "\n" not in str(config):
        return config_path(str(config))
    Path(folder).mkdir(parents=True, exist_ok=True)
    (path := Path(folder) / "config.yaml").write_text(config)
    return path


def default_config(spool="", name="default"):
    """A shipped config as text, with these `service.spool` settings, such as `root_wait: 50ms`."""
    return config_path(name).read_text().replace("service:\n", f"service:\n  spool: {{{spool}}}\n")


def assert_counts_add_up(sidecar):
    for lane in sidecar.engine.status()["pipelines"].values():
        gone = sum(lane[name] for name in ("refused", "filtered", "duplicate", "damaged", "sampled_out", "open"))
        for exporter in lane["exporters"].values():
            sent = sum(exporter[name] for name in ("stored", "set_aside", "damaged", "not_owed", "pending"))
            assert lane["received"] + lane["recovered"] + lane["rescued"] == gone + sent


class _Queries:
    def flush(self):
        """Return once all that was acknowledged is stored."""
        self.call(flush)

    def ask(self, function, *args, **kw):
        """Call a function of `analysis`, whose first argument is the store."""
        return self.call(read, function, *args, **kw)

    def rows(self, query, **parameters):
        return self.ask(Store.rows, query, **parameters)

    def value(self, query, **parameters):
        """The one value, or the one row as a tuple, that a query gives."""
        (row,) = self.rows(query, **parameters)
        return next(iter(row.values())) if len(row) == 1 else tuple(row.values())


class InProcess(_Queries, Workspace):
    """The engine and the store, without receivers. The embedded store allows one at a time."""

    def __init__(self, folder, config="default"):
        super().__init__(config_file(folder, config), Path(folder) / "data")

    def send(self, *records, **origin):
        message = request(*records, **origin)
        return self.submit(signal_of(message), message.SerializeToString())

    def submit(self, signal, body, encoding="protobuf"):
        return self.engine.submit(Request(signal, body, encoding)).result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Daemon(_Queries, Child):
    """`spanmill run` on free ports. A config of your own should listen on 127.0.0.1:0, the admin port too."""

    def __init__(self, folder, config="default", **env):
        self.config, self.data_dir = config_file(folder, config), Path(folder) / "data"
        self.env = ANY_PORTS | env
        Path(folder).mkdir(parents=True, exist_ok=True)
        self._log = Path(folder) / "daemon.log"

    def start(self, wait=True):
        command = [SPANMILL, "run", "--config", self.config, "--data-dir", self.data_dir]
        started = time.monotonic()
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(command, env=os.environ | self.env, stdout=log, stderr=log)
        if wait:
            self.endpoints = wait_until(self._ready, what="the daemon to be ready")["endpoints"]
            self.ready_after = time.monotonic() - started
        return self

    def _ready(self):
        assert self.process.poll() is None, self.log
        lines = self._log.read_bytes()[self._log_start :].split(b"\n")[:-1]
        return next((json.loads(line) for line in lines if b'"event": "ready"' in line), None)

    @property
    def log(self):
        return self._log.read_text()

    def url(self, path="", of="otlp http"):
        return f"http://{self.endpoints[of]}{path}"

    def send(self, *records, **origin):
        message = request(*records, **origin)
        status, _, body = self.post(signal_of(message), message.SerializeToString())
        assert status == 200, body

    def post(self, signal, body, **headers):
        return post(self.url(f"/v1/{signal.name}"), body, **{"Content_Type": "application/x-protobuf"} | headers)

    def export(self, body, signal=Signal.traces, **options):
        """Over gRPC."""
        with grpc.insecure_channel(self.endpoints["otlp grpc"], [("grpc.enable_http_proxy", 0)]) as channel:
            return channel.unary_unary(f"/{SERVICES[signal]}/Export")(body, timeout=60, **options)

    def call(self, function, *args, **kw):
        with contextlib.closing(Remote(self.data_dir)) as remote:
            return remote.call(function, *args, **kw)

    def cli(self, *arguments, **options):
        """It works whether or not the daemon runs."""
        return spanmill(*arguments, "--config", self.config, "--data-dir", self.data_dir, env=self.env, **options)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(120)
