"""One spelling for the values that frameworks spell in many ways.

A value that is not of the expected form stays as it is: cut or recased, a secret in it would escape redaction.
"""

import re

from ..memo import remembering

_STOP_REASONS = {
    "completed": ("stop", "end_turn", "stop_sequence", "complete", "finished", "eos", "eos_token"),
    "tool_call": ("tool_calls", "tool_use", "function_call"),
    "length_limit": ("length", "max_tokens", "max_output_tokens", "model_length"),
    "context_limit": ("model_context_window_exceeded", "context_length_exceeded"),
    "refusal": (),
    "content_filter": (
        "content_filtered",
        "safety",
        "image_safety",
        "recitation",
        "blocked",
        "blocklist",
        "prohibited_content",
        "spii",
        "guardrail_intervened",
    ),
    "pause": ("pause_turn", "interrupted"),
    "cancelled": ("canceled", "abort", "aborted"),
}
_NORMALIZED = {raw: reason for reason, spellings in _STOP_REASONS.items() for raw in (reason, *spellings)}
_PROVIDERS = {
    "amazon-bedrock": "aws.bedrock",
    "amazon_bedrock": "aws.bedrock",
    "aws": "aws.bedrock",
    "aws_bedrock": "aws.bedrock",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "az.ai.inference": "azure.ai.inference",
    "az.ai.openai": "azure.ai.openai",
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "google": "gcp.gen_ai",
    "google.generative-ai": "gcp.gemini",
    "google_genai": "gcp.gemini",
    "googleai": "gcp.gemini",
    "google.vertex": "gcp.vertex_ai",
    "google_vertexai": "gcp.vertex_ai",
    "vertex_ai": "gcp.vertex_ai",
    "vertexai": "gcp.vertex_ai",
    "mistral_ai": "mistral",
    "mistralai": "mistral",
    "xai": "x_ai",
}
_API_SUFFIX = re.compile(r"\.(chat|responses|messages|completions?|embeddings?)$")
_FIRST_ITEM = re.compile(r"""[\[(\s]{0,8}["']?([A-Za-z_.-]*)["']?(?:[,\])].*)?""", re.DOTALL)
_PROVIDER_FORM = re.compile(r"[A-Za-z_.-]{1,18}|[a-z_.-]+")
_STEP_TYPES = {"response_gen": "response"} | {
    spelling: step
    for step in ("plan", "act", "observe", "reasoning", "tool_call", "response")
    for spelling in (step, f"agent_{step}")
}


@remembering
def unwrapped(reasons: str) -> str:
    """The first of a list of reasons, which may be JSON, a Python repr or one bare word."""
    first = _FIRST_ITEM.fullmatch(reasons)
    if first is None:
        return reasons
    return "" if first[1] in ("null", "None") else first[1]


@remembering
def stop_reason(reasons: str) -> str:
    # Some libraries write an enum's repr, such as `FinishReason.STOP`.
    word = unwrapped(reasons).rpartition(".")[2].lower().replace("-", "_")
    return word and _NORMALIZED.get(word, "unknown")


@remembering
def provider_name(name: str) -> str:
    """As the GenAI conventions name it."""
    plain = _API_SUFFIX.sub("", name.lower()) if _PROVIDER_FORM.fullmatch(name) else name
    return _PROVIDERS.get(plain, plain)


def step_type(name: str) -> str:
    return _STEP_TYPES.get(name.lower(), name)
