"""The one vocabulary into which `normalize` reads every dialect."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from .texts import TEXT

NUMBER = np.dtype(np.float64)
TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")


class Kind(IntEnum):
    """What a span stands for. Stored, so a number never changes its meaning."""

    other = 0
    model = 1
    embedding = 2
    tool = 3
    agent = 4
    chain = 5
    retrieval = 6
    rerank = 7
    memory = 8
    approval = 9
    compaction = 10
    handoff = 11
    guardrail = 12
    evaluation = 13


class Slot(IntEnum):
    """What a value is to the conversation. All but PLAIN are content: stored as payloads, whatever their size."""

    PLAIN = 0
    INPUT = 1  # messages sent to a model or agent
    OUTPUT = 2  # messages that it answered with
    SYSTEM = 3  # instructions sent beside the messages
    TOOLS = 4  # the definitions of the tools on offer
    ARGUMENTS = 5  # of a tool call
    RESULT = 6  # of a tool call
    DOCUMENTS = 7  # retrieved chunks or recalled memories
    OTHER = 8  # content that repeats one of the above, or has no known shape


class Field(NamedTuple):
    dtype: np.dtype
    attribute: str = ""
    """The name under which it is forwarded, if the conventions have one."""


FIELDS: dict[str, Field] = {
    "kind": Field(np.dtype(np.uint8)),
    "dialect": Field(TEXT),
    "failed": Field(np.dtype(bool)),  # the execution failed, whatever the status says
    "error_type": Field(TEXT, "error.type"),
    "business_outcome": Field(TEXT, "app.agent.tool.result.business_outcome"),
    "provider": Field(TEXT, "gen_ai.provider.name"),
    "request_model": Field(TEXT, "gen_ai.request.model"),
    "response_model": Field(TEXT, "gen_ai.response.model"),
    "response_id": Field(TEXT, "gen_ai.response.id"),
    "input_tokens": Field(NUMBER, "gen_ai.usage.input_tokens"),  # cached tokens included
    "output_tokens": Field(NUMBER, "gen_ai.usage.output_tokens"),  # reasoning tokens included
    "cache_read_tokens": Field(NUMBER, "gen_ai.usage.cache_read.input_tokens"),
    "cache_write_tokens": Field(NUMBER, "gen_ai.usage.cache_creation.input_tokens"),
    "reasoning_tokens": Field(NUMBER, "gen_ai.usage.reasoning.output_tokens"),
    "provider_stop_reason": Field(TEXT, "app.agent.model.provider_stop_reason"),
    "stop_reason": Field(TEXT, "app.agent.model.normalized_stop_reason"),
    "first_token_ms": Field(NUMBER),
    "logged_call_ms": Field(NUMBER),  # on a log that reports a whole call as it ends, how long that took
    "operation_id": Field(TEXT),  # of the logical operation, which all of its attempts share
    "attempt_number": Field(NUMBER),
    "step_type": Field(TEXT),  # as declared: plan, act, observe, reasoning, tool_call or response
    "surface": Field(TEXT),  # as declared; `accounting` fills in the rest
    "prompt_name": Field(TEXT, "gen_ai.prompt.name"),
    "prompt_version": Field(TEXT, "gen_ai.prompt.version"),
    "tool_name": Field(TEXT, "gen_ai.tool.name"),
    "tool_call_id": Field(TEXT, "gen_ai.tool.call.id"),
    "agent_name": Field(TEXT, "gen_ai.agent.name"),
    "session_id": Field(TEXT, "gen_ai.conversation.id"),
    "user_id": Field(TEXT, "user.id"),
}
