"""Real stores in processes of their own, which a test may kill and start again."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

MONGODB_BIN = Path(__file__).resolve().parents[2] / ".tools" / "mongodb" / "bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def wait_until(condition, timeout=60, what="the condition"):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.03)
    return value


def new_database():
    return f"test_{uuid.uuid4().hex[:12]}"


def mongodb_program(name):
    found = shutil.which(name, path=f"{MONGODB_BIN}{os.pathsep}{os.environ['PATH']}")
    assert found, f"{name} is not installed; `make test` installs it"
    return found


class Child:
    """A process that a test starts with `start`, or by entering it."""

    process = None

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Server(Child):
    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)

    def command(self):
        raise NotImplementedError

    def start(self):
        with (self.folder / "output.log").open("ab") as output:
            self.process = subprocess.Popen(map(str, self.command()), stdout=output, stderr=output)
        wait_until(self._is_listening, what=f"{type(self).__name__} to listen")
        return self

    def _is_listening(self):
        assert self.process.poll() is None, (self.folder / "output.log").read_text()[-2000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Mongod(Server):
    def command(self):
        options = ["--bind_ip", "127.0.0.1", "--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "0.25"]
        return [mongodb_program("mongod"), "--dbpath", self.folder, "--port", self.port, *options]

    @property
    def url(self):
        return f"mongodb://127.0.0.1:{self.port}"


class ClickHouseFront(Server):
    def __init__(self, folder, password=""):
        super().__init__(folder)
        self.password = password

    def command(self):
        script = Path(__file__).with_name("clickhouse_front.py")
        return [sys.executable, script, self.folder / "engine", self.port, self.password]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def delay_inserts(self, seconds):
        post(f"{self.url}/delay?seconds={seconds}", b"")


def post(url, body, **headers):
    """The status, headers and body of the answer. Write `Content_Type` for Content-Type."""
    return fetch(urllib.request.Request(url, body, {name.replace("_", "-"): value for name, value in headers.items()}))


def fetch(request):
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.headers, response.read()
