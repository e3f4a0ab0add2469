"""Reloading, watching, and the mistakes that stop a start."""

import contextlib
import http.client
import json
import platform
import signal
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from spanmill.console.tap import Wish, watch
from spanmill.console.workspace import status
from spanmill.pipeline.config.load import load_config
from support.backend import Answer, Backend, config_for
from support.certificates import write_certificates
from support.servers import ClickHouseFront, fetch, free_port, wait_until
from support.sidecar import SPANMILL, Daemon, InProcess, config_file, spanmill
from support.telemetry import log, span

HTTP = "http: {endpoint: '127.0.0.1:0'}"
ADMIN = "admin: {endpoint: '127.0.0.1:0'}"


@pytest.fixture(scope="module")
def backend():
    with Backend() as running:
        yield running


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, backend):
    with Daemon(tmp_path_factory.mktemp("operated"), config_for(backend, "pii_hash")) as running:
        yield running


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def reload(daemon, config):
    def outcomes():
        return [json.loads(line) for line in daemon.log.split("\n")[:-1] if "reloaded" in line]

    before = len(outcomes())
    daemon.config.write_text(config)
    daemon.process.send_signal(signal.SIGHUP)
    (outcome,) = wait_until(lambda: outcomes()[before:], what="the reload")
    daemon.endpoints = daemon.call(status)["endpoints"]
    return outcome


def ids_at(*backends):
    return sorted(int.from_bytes(each.span_id) for backend in backends for each in backend.records())


def test_reloads_under_load_refuse_lose_and_repeat_nothing(tmp_path):
    stop, sent = threading.Event(), []

    def keep_sending(daemon):
        while not stop.is_set():
            daemon.send(span(id=len(sent) + 1, trace=len(sent) // 3 + 1))
            sent.append(len(sent) + 1)

    with Backend() as old, Backend("http") as new, Daemon(tmp_path, config_for(old)) as daemon:
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(keep_sending, daemon)
            try:
                for config in (config_for(old, "pii_hash"), config_for(new), config_for(new, "normalize accounting")):
                    enough = len(sent) + 20
                    wait_until(lambda enough=enough: len(sent) > enough or sending.done())
                    assert reload(daemon, config)["event"] == "reloaded"
            finally:
                stop.set()
            sending.result()
        daemon.flush()
        lane = daemon.call(status)["pipelines"]["traces"]
    assert old.records() and new.records() and ids_at(old, new) == sent
    assert (lane["received"], lane["recovered"]) == (len(sent), 0)


def test_a_reload_points_the_backlog_of_a_failing_exporter_at_its_new_backend(tmp_path):
    with Backend() as wrong, Backend() as right, InProcess(tmp_path, config_for(wrong)) as sidecar:
        wrong.answer = lambda body: Answer(401)
        sidecar.send(span(id=1))
        wait_until(lambda: wrong.calls)
        sidecar.reload(load_config(config_file(tmp_path, config_for(right))))
        sidecar.flush()
    assert ids_at(right) == [1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("receivers:", "recievers:", "did you mean"),
        (HTTP, "http: {endpoint: 'TAKEN'}", "Cannot listen on"),
        (ADMIN, "admin: {endpoint: 'TAKEN'}", "Cannot listen on"),
        (ADMIN, "admin: {endpoint: 'RECEIVER'}", "Cannot listen on"),
        (
            "service:\n",
            "extensions: {health_check: {endpoint: 'TAKEN'}}\nservice:\n  extensions: [health_check]\n",
            "listen",
        ),
        ("otlp_grpc: {", "otlp_grpc: {content: reference, ", "needs the normalize processor"),
    ],
)
def test_a_bad_config_leaves_the_old_one_running(daemon, backend, taken, old, new, message):
    good = daemon.config.read_text()
    bad = config_for(backend).replace(
        old, new.replace("TAKEN", taken).replace("RECEIVER", daemon.endpoints["otlp http"])
    )
    try:
        assert message in reload(daemon, bad)["error"]
        assert message in daemon.call(status)["reload_error"]
        daemon.send(span("still ann@example.com"))
        daemon.flush()
        assert backend.records()[-1].name.startswith("still <email:")
        assert fetch(daemon.url("/readyz", "admin"))[0] == 200
    finally:
        reload(daemon, good)
    assert daemon.call(status)["reload_error"] is None


def test_a_reload_moves_the_ports_that_have_changed(daemon):
    http, admin, good = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", daemon.config.read_text()
    reload(
        daemon, good.replace(HTTP, f"http: {{endpoint: '{http}'}}").replace(ADMIN, f"admin: {{endpoint: '{admin}'}}")
    )
    assert (daemon.endpoints["otlp http"], daemon.endpoints["admin"]) == (http, admin)
    daemon.send(span())
    assert fetch(daemon.url("/healthz", "admin"))[0] == 200
    reload(daemon, good)


def test_https_ports_take_a_renewed_certificate_at_a_reload(tmp_path, backend):
    def probe(port):
        context = ssl.create_default_context(cafile=tmp_path / "ca.crt")
        with contextlib.closing(http.client.HTTPSConnection(daemon.endpoints[port], context=context)) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status

    write_certificates(tmp_path)
    https = f"{{endpoint: '127.0.0.1:0', tls: {{cert_file: {tmp_path}/server.crt, key_file: {tmp_path}/server.key}}}}"
    config = config_for(backend).replace(ADMIN, f"admin: {https}\n  extensions: [health_check]")
    config += f"extensions: {{health_check: {https}}}\n"
    with Daemon(tmp_path, config) as daemon:
        (tmp_path / "server.crt").write_text("half written")
        assert "cannot be used" in reload(daemon, config)["error"]
        assert [probe("admin"), probe("health_check")] == [200, 200]
        write_certificates(tmp_path)
        with pytest.raises(ssl.SSLError):
            probe("admin")
        reload(daemon, config)
        assert [probe("admin"), probe("health_check")] == [200, 200]


def test_tap_prints_the_redacted_records_that_were_asked_for(daemon):
    command = [
        SPANMILL,
        "tap",
        "--data-dir",
        daemon.data_dir,
        "--name",
        "pay*",
        "--errors",
        "--attributes",
        "--limit",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tap:
        assert "Watching" in tap.stderr.readline()
        daemon.send(log("pay"))
        daemon.send(span("pay"), span("ship", error="no"), span("payment", {"to": "ann@example.com"}, error="no"))
        printed = tap.communicate(timeout=30)[0]
    assert (tap.returncode, len(printed.splitlines())) == (0, 2)
    assert "'payment' 10.0 ms FAILED" in printed and "'to': '<email:" in printed


def test_a_tap_that_is_not_read_holds_nothing_up_and_says_what_it_missed(tmp_path, backend):
    with InProcess(tmp_path, config_for(backend, spool="root_wait: 1m")) as sidecar:
        sidecar.is_daemon = True
        glimpses = watch(sidecar, Wish(rate=1))
        next(glimpses)
        for _ in range(6):
            sidecar.send(span(attributes={"large": "x" * 2**23}), span())
        first = next(glimpses)
        assert (len(first.lines), first.skipped) == (1, 5)
        glimpses.close()
        assert not sidecar.engine.intake.observers


def test_status_shows_the_flow_through_each_component(daemon):
    before = daemon.call(status)
    daemon.send(span(), span(), span(trace=0))
    after = daemon.call(status)
    assert after["receivers"]["otlp"]["accepted"] - before["receivers"]["otlp"]["accepted"] == 2
    assert after["processors"]["pii_hash"]["records_in"] - before["processors"]["pii_hash"]["records_in"] == 2
    printed = daemon.cli("status").stdout
    assert all(word in printed for word in ("RECEIVER", "the trace id is not", "pii_hash", "otlp_grpc"))


def only_line(folder, config, data_dir=None):
    done = spanmill(
        "run", "--config", config_file(folder, config), "--data-dir", data_dir or folder / "data", check=False
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_a_taken_port_is_one_line(tmp_path, backend, taken):
    line = only_line(tmp_path, config_for(backend).replace("127.0.0.1:0", taken, 1))
    assert taken in line and "set another `endpoint`" in line


def test_a_locked_folder_is_one_line(tmp_path, backend, daemon):
    assert "another --data-dir" in only_line(tmp_path, config_for(backend), daemon.data_dir)


def test_the_demo_sends_nothing_to_a_sidecar_that_is_running(daemon):
    before = daemon.call(status)["receivers"]
    done = spanmill("demo", "--data-dir", daemon.data_dir, check=False)
    assert (done.returncode, "Another Spanmill is using" in done.stderr) == (1, True)
    assert daemon.call(status)["receivers"] == before


def test_what_the_user_keeps_in_the_data_folder_stays(tmp_path):
    (own := tmp_path / "data/tmp/notes.txt").parent.mkdir(parents=True)
    own.write_text("mine")
    InProcess(tmp_path).close()
    assert own.read_text() == "mine"


def test_a_wrong_password_is_one_line(tmp_path, backend):
    with ClickHouseFront(tmp_path / "server", password="right") as server:
        settings = f"clickhouse: {{endpoint: '{server.url}', password: hunter2}}"
        config = (
            config_for(backend)
            .replace("[otlp_grpc]", "[clickhouse]")
            .replace("exporters:\n", f"exporters:\n  {settings}\n")
        )
        line = only_line(tmp_path, config)
    assert "refused the user name or password" in line and "hunter2" not in line


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only there does the daemon restart itself")
def test_the_restart_for_the_allocator_keeps_the_name_and_the_users_tunables(tmp_path, backend):
    with Daemon(tmp_path, config_for(backend, "pii_hash"), GLIBC_TUNABLES="glibc.malloc.perturb=0") as daemon:
        process = psutil.Process(daemon.process.pid)
        assert process.name() == "spanmill"
        # Some versions of glibc cut the variable apart where it lies.
        environment = Path(f"/proc/{process.pid}/environ").read_bytes().replace(b"\0", b":")
        assert b"GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=0" in environment
