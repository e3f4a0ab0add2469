"""Sends recorded prompts to a real model. The tool results in them are the recorded ones, so no tool runs."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ...pipeline.errors import UserError
from ...processors.conversation import Message, Part, ToolDefinition
from ..chat_client import Api
from ..transcript import Item, Prompt, Step
from .apis import SENT_WITH
from .live import LiveReader
from .recording import Recording, require_replayable
from .upstream import Upstream

LONGEST_SUMMARY = 400


class Tally(msgspec.Struct):
    """The trials that came out alike."""

    summary: str
    count: int
    same_action: bool
    """It asks for the recorded tool calls, or like the recording for none."""
    identical: bool
    """And where that is none, its text is the recorded text."""


class CallTrials(msgspec.Struct):
    call: int
    span_id: str | None
    recorded: str
    answers: list[Tally]


class Trials(msgspec.Struct):
    trace_id: str
    calls: list[CallTrials]
    notes: list[str]

    @property
    def changed(self) -> list[CallTrials]:
        return [call for call in self.calls if not all(tally.same_action for tally in call.answers)]


class Sender:
    def __init__(self, recording: Recording, upstream: Upstream, api: Api | None = None) -> None:
        """Without `api`, each prompt goes in the format of the provider that got it."""
        self.run, self.upstream, self._api = recording.transcript, upstream, api
        self.notes = require_replayable(self.run, whole=False).notes
        self._reader = LiveReader(recording)
        self._guessed_tools = _guess_tools(self.run.model_calls)
        if self._guessed_tools:
            self.notes.append("The tools' definitions were not recorded, so only their names and arguments were sent.")

    def calls(self, numbers: Sequence[int] = ()) -> dict[int, Step]:
        """The model calls with these numbers, or all that have a prompt and an answer."""
        every = dict(enumerate(self.run.model_calls, 1))
        for number in numbers:
            if number not in every:
                raise UserError(f"There is no model call {number}: the run has {len(every)}. --list shows them.")
            if every[number].gap or not every[number].answer:
                raise UserError(f"Model call {number} cannot be replayed: {every[number].gap or 'it gave no answer'}.")
        return {number: every[number] for number in numbers or every if every[number].answer and not every[number].gap}

    def ask(self, step: Step, messages: list[list[Item]]) -> Prompt:
        api = SENT_WITH[self._api or ("anthropic" if step.provider == "anthropic" else "openai")]
        body = api.request(step.name, _sendable(messages), step.tools or self._guessed_tools, step.parameters)
        return self._reader.prompt(self.upstream.ask(api, body)[1], "assistant")


def send_prompts(sender: Sender, numbers: Sequence[int], trials: int) -> Trials:
    results = []
    for number, step in sender.calls(numbers).items():
        assert step.prompt and step.answer
        answers = [sender.ask(step, step.prompt.messages()) for _ in range(trials)]
        results.append(CallTrials(number, step.span_id, step.answer.summary[:LONGEST_SUMMARY], tally(step, answers)))
    return Trials(sender.run.trace_id, results, sender.notes)


def tally(step: Step, answers: list[Prompt]) -> list[Tally]:
    """The commonest first."""
    assert step.answer
    tallies: dict[tuple[int, ...], Tally] = {}
    for answer in answers:
        identical = answer.action == step.answer.action
        same_action = identical or not (answer.calls or step.answer.calls)
        tallies.setdefault(answer.action, Tally(answer.summary[:LONGEST_SUMMARY], 0, same_action, identical)).count += 1
    return sorted(tallies.values(), key=lambda each: -each.count)


def _guess_tools(calls: list[Step]) -> list[ToolDefinition]:
    if any(step.tools for step in calls):
        return []
    properties: dict[str, dict[str, dict[str, str]]] = {}
    for part in (call.part for step in calls if step.answer for call in step.answer.calls):
        names = part.arguments if isinstance(part.arguments, dict) else ()
        properties.setdefault(part.name, {}).update({name: {} for name in names})
    return [ToolDefinition(name, "", {"type": "object", "properties": each}) for name, each in properties.items()]


def _sendable(messages: list[list[Item]]) -> list[Message]:
    """The APIs want each result under the id of its call, and many recordings lack the ids."""
    sendable = []
    unanswered: list[Part] = []
    for number, items in enumerate(messages):
        parts = [replace(item.part) for item in items]
        if items[0].role == "assistant":
            unanswered = [part for part in parts if part.type == "tool_call"]
            for place, call in enumerate(unanswered):
                call.id, call.arguments = call.id or f"call_{number}_{place}", call.arguments or {}
        elif items[0].role == "tool" and unanswered:
            (result,) = parts
            call = max(unanswered, key=lambda call: (call.id == result.id, call.name == result.name))
            result.id = call.id
            unanswered.remove(call)
        sendable.append(Message(items[0].role, parts))
    return sendable
