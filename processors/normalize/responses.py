"""The facts in a provider's own response or usage object, which many dialects pass on whole."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

RESPONSE_FIELDS = (
    "response_id",
    "response_model",
    "provider_stop_reason",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "total_tokens",
    "uncached_input_tokens",
)

# Names are compared in lower case and without underscores, which covers their camelCase forms.
_COUNTS = {
    "input_tokens": ("prompttokens", "inputtokens", "prompttokencount", "input"),
    "output_tokens": ("completiontokens", "outputtokens", "candidatestokencount", "output"),
    "cache_read_tokens": (
        "cachedtokens",
        "cacheread",
        "cachereadinputtokens",
        "cachedinputtokens",
        "cachedcontenttokencount",
        "cachedcontenttokens",
        "inputcacheread",
        "inputcachedtokens",
        "promptcachehittokens",
    ),
    "cache_write_tokens": (
        "cachecreation",
        "cachecreationinputtokens",
        "cachewriteinputtokens",
        "cachewritetokens",
        "inputcachecreation",
    ),
    "reasoning_tokens": (
        "reasoningtokens",
        "reasoning",
        "thoughtstokencount",
        "thoughtstokens",
        "outputreasoning",
        "outputreasoningtokens",
    ),
    "total_tokens": ("totaltokens", "totaltokencount", "total"),
}
_WORST_NAME_FIRST = [(name.encode(), field) for field, names in _COUNTS.items() for name in reversed(names)]
_NAMED_COUNT = re.compile(rb"""\b(\w{1,40}+)["']?(?:: ?|=)(\d{1,15})\b""")
_USAGE_KEYS = ("usage_metadata", "usageMetadata", "usage", "token_usage", "tokenUsage")
_RESPONSE_MARKS = frozenset(
    {*_USAGE_KEYS, "choices", "generations", "candidates", "replies", "meta", "finishReason", "model_version"}
)
_WRAPPED_IN = (
    "raw",
    "choices",
    "candidates",
    "generations",
    "replies",
    "meta",
    "generation_info",
    "generationInfo",
    "message",
    "kwargs",
    "response_metadata",
    "llm_output",
    "llmOutput",
    "output",
    "provider_data",
)
_NAMES = {
    "response_id": ("response_id", "responseId", "id"),
    "response_model": ("model_version", "modelVersion", "model_name", "model"),
    "provider_stop_reason": ("finish_reason", "stop_reason", "stopReason", "finishReason"),
}
_WORST_LABEL_FIRST = [(name, field) for field, names in _NAMES.items() for name in reversed(names)]
_MADE_UP_IDS = ("__fake_id__", "run-", "lc_run-")
"""Frameworks put these where the provider's id would stand."""


def read_usage(text: bytes) -> dict[str, Any]:
    """Token counts by field, from JSON or a Python repr, however they are nested."""
    counts = dict(reversed(_NAMED_COUNT.findall(text.lower().replace(b"_", b""))))  # The first of a name stands.
    usage = {field: int(counts[name]) for name, field in _WORST_NAME_FIRST if name in counts}
    # Anthropic's input and Langfuse's `input` leave the cache out. Where there is a total, that tells.
    leaves_cache_out = b"input" in counts or (b"inputtokens" in counts and b"cachecreationinputtokens" in counts)
    if leaves_cache_out and "total_tokens" not in usage:
        usage["uncached_input_tokens"] = usage["input_tokens"]
    return usage


def read_response(document: Any) -> dict[str, Any]:
    """Fields from a response of OpenAI, Anthropic, Gemini, Bedrock, LangChain, Haystack or Genkit."""
    response = _first_object(document)
    # JSON that a model wrote may well have an `id` or a `model`, so it takes more to be a response.
    if _RESPONSE_MARKS.isdisjoint(response):
        return {}
    layers = [response]
    for layer in layers:
        layers += filter(None, map(_first_object, _under(_WRAPPED_IN, layer)))
    facts: dict[str, Any] = {}
    for usage in reversed([usage for layer in layers for usage in _under(_USAGE_KEYS, layer)]):
        if type(usage) is dict:
            facts |= read_usage(msgspec.json.encode(usage))
    for name, field in _WORST_LABEL_FIRST:
        for layer in reversed(layers):
            if name in layer and type(label := layer[name]) is str and label and not label.startswith(_MADE_UP_IDS):
                facts[field] = label
    return facts


def _under(keys: tuple[str, ...], layer: dict[str, Any]) -> Iterator[Any]:
    return filter(None, map(layer.get, keys))


def _first_object(value: Any) -> dict[str, Any]:
    while isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else {}
