"""What differs between two calls to a model. What only one side recorded is not a difference."""

from itertools import zip_longest
from os.path import commonprefix
from typing import Any

import msgspec

from ...processors.conversation.loose_json import as_text
from .prompt import Item, Prompt, Spelling
from .step import Step

_LONGEST_EXCERPT = 400
_LEAD = 40
_WHAT = {"system": "system_prompt", "user": "user_message", "assistant": "history", "tool": "tool_result"}


class Difference(msgspec.Struct):
    what: str
    """Going in: system_prompt, user_message, history, tool_result, message_order, model, prompt_version, parameter,
    tool_schema. Coming out: action, answer, wording, stop_reason, arguments, outcome, tool_result, documents."""
    subject: str
    """The tool or parameter, if any."""
    a: str | None
    b: str | None
    """Each side's value, from shortly before the two part ways. None where that side has none."""
    step: int = 0
    """The number of the step at which it first shows."""


def difference(what: str, subject: str, a: Any, b: Any) -> Difference:
    one, other = as_text(a), as_text(b)
    shared = len(commonprefix([one, other]))  # noqa: RUF071 (these are not paths)
    skipped = max(shared - _LEAD, 0) if max(len(one), len(other)) > 3 * _LEAD else 0

    def excerpt(text: str) -> str:
        end = skipped + _LONGEST_EXCERPT
        return "…" * bool(skipped) + text[skipped:end] + "…" * (len(text) > end)

    return Difference(what, subject, None if a is None else excerpt(one), None if b is None else excerpt(other))


def of_settings(a: Step, b: Step, spelling: Spelling) -> list[Difference]:
    found = []
    if a.name and b.name and _model_names(a).isdisjoint(_model_names(b)):
        found.append(difference("model", "", a.name, b.name))
    elif a.response_model != b.response_model and {a.response_model, b.response_model}.isdisjoint(("", a.name, b.name)):
        found.append(difference("model", "snapshot", a.response_model, b.response_model))
    if a.prompt_version and b.prompt_version and a.prompt_version != b.prompt_version:
        found.append(difference("prompt_version", "", a.prompt_version, b.prompt_version))
    for name in a.parameters | b.parameters:
        values = a.parameters.get(name), b.parameters.get(name)
        if values[0] != values[1] and (None not in values or a.recorder == b.recorder):
            found.append(difference("parameter", name, *values))
    if a.tools is not None and b.tools is not None and a.tools != b.tools:
        ours, theirs = ({tool.name: tool for tool in step.tools or ()} for step in (a, b))
        for name in ours | theirs:
            one, other = ours.get(name), theirs.get(name)
            if not (one and other):
                found.append(difference("tool_schema", name, one and "on offer", other and "on offer"))
                continue
            for field in ("description", "parameters"):
                values = getattr(one, field), getattr(other, field)
                if all(values) and len(spelled := dict.fromkeys(map(spelling.of, values))) > 1:
                    found.append(difference("tool_schema", f"{name} {field}", *spelled))
    return found


def _model_names(step: Step) -> set[str]:
    """Without the provider, which a gateway may put first. Some libraries record only the name that answered."""
    return {name.rpartition("/")[2] for name in (step.name, step.response_model) if name}


def of_prompts(a: Prompt, b: Prompt, spelling: Spelling, known: set[int]) -> list[Difference]:
    """Items whose keys are `known` are passed over, and those that are reported are added to them."""
    if a.fingerprint == b.fingerprint:
        return []
    ours, theirs = set(a.keys), set(b.keys)
    if ours == theirs and not known:
        pairs = zip_longest(a.items, b.items)
        pair = next((one, other) for one, other in pairs if not (one and other and one.key == other.key))
        known.add(0)  # It is no item's key, and keeps the order from being reported again.
        return [difference("message_order", "", *(item and item.text for item in pair))]
    new = (ours ^ theirs) - known
    known |= new
    sides = [[item for item in prompt.items if item.key in new] for prompt in (a, b)] if new else []
    return [
        difference(what, _tool_of(one, a) or _tool_of(other, b), *(_shown(item, spelling) for item in (one, other)))
        for role, what in _WHAT.items()
        for one, other in zip_longest(*([item for item in side if item.role == role] for side in sides))
    ]


def of_actions(a: Prompt, b: Prompt) -> list[Difference]:
    """Of two answers."""
    if a.action == b.action:
        return []
    return [difference("action" if a.calls or b.calls else "answer", "", a.summary, b.summary)]


def _shown(item: Item | None, spelling: Spelling) -> str | None:
    if item is None:
        return None
    return spelling.of_result(item.text) if item.role == "tool" else item.text


def _tool_of(item: Item | None, prompt: Prompt) -> str:
    if item is None or item.role != "tool":
        return ""
    return item.part.name or next((call.part.name for call in prompt.calls if call.part.id == item.part.id != ""), "")
