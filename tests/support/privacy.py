"""Runs with something to protect in them."""

import json

from spanmill.analysis.run import open_run
from spanmill.console.commands.forget import forget_in

from .agent_runs import says
from .genai import chat
from .recent_runs import ago
from .sidecar import config_file
from .telemetry import attributes_of

KEY, OTHER_KEY = "a1" * 32, "b2" * 32


def trace_of(number):
    """An id that occurs nowhere by chance."""
    return 0xFEED_FACE_CAFE_BEEF_0123_4567_89AB_0000 + number


def hex_of(number):
    return f"{trace_of(number):032x}"


def message(text):
    return json.dumps([says("user", text)])


def asks(number, text, more=None, **place):
    return chat(
        (100, 10), more={"gen_ai.input.messages": message(text)} | (more or {}), trace=trace_of(number), **place
    )


def now():
    """As a span's `start`."""
    return ago(0) + 1


def asked(store, number):
    spans = attributes_of(open_run(store, hex_of(number)).batch)
    return [each["gen_ai.input.messages"] for each in spans if "gen_ai.input.messages" in each]


def stored_runs(sidecar):
    return [int(row["trace_id"], 16) - trace_of(0) for row in sidecar.rows("SELECT trace_id FROM traces ORDER BY 1")]


def forget(sidecar, for_real=True, **subject):
    return sidecar.call(forget_in, *subject.popitem(), for_real)


def config_text(name, old="", new=""):
    text = config_file(None, name).read_text()
    assert old in text
    return text.replace(old, new)
