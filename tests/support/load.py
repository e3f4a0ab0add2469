"""Clients that resend what was not acknowledged, as a sender with a queue does."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from spanmill.pipeline.batch import Signal
from spanmill.pipeline.otlp.schema import SERVICES

from .servers import post

_RETRYABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED)
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
]


def grpc_client(endpoint, signal=Signal.traces, compression=None):
    export = grpc.insecure_channel(endpoint, _OPTIONS, compression).unary_unary(f"/{SERVICES[signal]}/Export")

    def send(body):
        try:
            export(body, timeout=60)
        except grpc.RpcError as error:
            if error.code() not in _RETRYABLE:
                raise
            return False
        return True

    return send


def http_client(endpoint, signal=Signal.traces, **headers):
    def send(body):
        status, _, answer = post(f"http://{endpoint}/v1/{signal.name}", body, **headers)
        assert status in (200, 503), answer
        return status == 200

    return send


def deliver(make_client, bodies, clients=4, per_second=None, patience=300):
    """Send every body, or what it returns, until it is acknowledged. Returns how long each took, in seconds."""
    local, started = threading.local(), time.monotonic()

    def until_acknowledged(numbered):
        number, body = numbered
        if not hasattr(local, "send"):
            local.send = make_client()
        if per_second:
            time.sleep(max(0, started + number / per_second - time.monotonic()))
        body, first_try = body() if callable(body) else body, time.monotonic()
        while not local.send(body):
            assert time.monotonic() - first_try < patience, "a request was never acknowledged"
            time.sleep(0.05)
        return time.monotonic() - first_try

    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(until_acknowledged, enumerate(bodies)))
