"""Follows a live agent through the recording, and notes where it first leaves it."""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import islice, takewhile
from typing import Any

import msgspec

from ...processors.causal_edges.comparing import same_arguments, same_tool
from ..transcript import Item, Prompt, Step, Transcript
from ..transcript.differences import Difference, difference, of_actions, of_prompts, of_settings

_MOST_CANDIDATES = 32


class Departure(msgspec.Struct):
    summary: str
    span_id: str | None = None
    """Of the recorded step that was expected."""
    differences: list[Difference] = []
    """With the recording as `a`, and the replay as `b`."""


class Departed(Exception):
    """The recording has no answer to give."""


class Player:
    def __init__(self, run: Transcript, keep_going: bool, on_departure: Callable[[Departure], None]) -> None:
        """With `keep_going`, a prompt that was not recorded gets the answer to the one most like it."""
        self.run, self._keep_going, self._on_departure = run, keep_going, on_departure
        self.number = {step: number for number, step in enumerate(run.model_calls, 1)}
        self.first_departure: Departure | None = None
        self.departures = self.matched_calls = self.served_tools = 0
        self._first_calls = {call.prompt.fingerprint for call in run.model_calls[:1] if call.prompt}
        self._rewind()

    def _rewind(self) -> None:
        self._waiting = dict.fromkeys(step for step in self.run.model_calls if not step.gap)
        self._tools = dict.fromkeys(step for step in self.run.steps if step.kind == "tool")
        self._by_prompt: defaultdict[int, deque[Step]] = defaultdict(deque)
        for step in self._waiting:
            assert step.prompt
            self._by_prompt[step.prompt.fingerprint].append(step)

    def start_over_at(self, prompt: Prompt) -> None:
        """For an agent that is started again and again beside one server."""
        if prompt.fingerprint in self._first_calls and not self._by_prompt[prompt.fingerprint]:
            self._rewind()

    def depart(self, summary: str, step: Step | None = None, differences: list[Difference] | None = None) -> Departed:
        departure = Departure(summary, step and step.span_id, differences or [])
        self.departures += 1
        if not self.first_departure:
            self.first_departure = departure
            self._on_departure(departure)
        changed = ", ".join(dict.fromkeys(found.what for found in departure.differences))
        return Departed(summary + f" What differs: {changed}." * bool(changed))

    def model_call(self, request: Step) -> Step:
        """The recorded call that answers `request`. Raises `Departed` if there is none."""
        assert request.prompt
        alike = self._by_prompt[request.prompt.fingerprint]
        if not alike:
            return self._nearest(request)
        settings = {step: of_settings(step, request, self.run.spelling) for step in islice(alike, _MOST_CANDIDATES)}
        # Whether the client or the agent retried a failed call is not recorded, so it is spared the failure.
        step = min(settings, key=lambda step: (len(settings[step]), not step.answer))
        for earlier in list(settings):
            if earlier is step:
                break
            if not earlier.answer and earlier.name == step.name:
                self._take(earlier)
                self.matched_calls += 1
        self._take(step)
        if found := settings[step] + _swapped_results(step, request.prompt):
            self.depart(f"Model call {self.number[step]} was made differently.", step, found)
        else:
            self.matched_calls += 1
        return step

    def _nearest(self, request: Step) -> Step:
        assert request.prompt
        keys = set(request.prompt.keys)
        prompts = {step: step.prompt for step in islice(self._waiting, _MOST_CANDIDATES) if step.prompt}
        if not prompts:
            raise self.depart(f"The agent made another model call after the {len(self.number)} that were recorded.")
        step = min(prompts, key=lambda step: len(keys.symmetric_difference(prompts[step].keys)))
        found = of_prompts(prompts[step], request.prompt, self.run.spelling, set())
        found += of_settings(step, request, self.run.spelling)
        departed = self.depart(f"The prompt of model call {self.number[step]} is not the recorded one.", step, found)
        if not self._keep_going:
            raise departed
        self._take(step)
        return step

    def _take(self, step: Step) -> None:
        assert step.prompt
        del self._waiting[step]
        self._by_prompt[step.prompt.fingerprint].remove(step)

    def live_answer(self, step: Step, answer: Prompt) -> None:
        if step.answer and (found := of_actions(step.answer, answer)):
            self.depart(f"The model answered call {self.number[step]} differently.", step, found)

    def tool_call(self, name: str, arguments: Any) -> Step:
        """The recorded call with these arguments. Raises `Departed` if there is none, or it has no result."""
        spelling = self.run.spelling
        named = [step for step in self._tools if same_tool(name, step.name)]
        if not named:
            raise self.depart(f"The agent called the tool {name}, of which the recording has no call left.")
        given = spelling.of(arguments)
        step = next((step for step in named if spelling.of(step.arguments) == given), None)
        step = step or next((step for step in named if same_arguments(step.arguments, arguments)), None)
        if not step:
            found = [difference("arguments", name, spelling.of(named[0].arguments), given)]
            departed = self.depart(f"The agent called the tool {name} with other arguments.", named[0], found)
            if not self._keep_going:
                raise departed
            step = named[0]
        del self._tools[step]
        if step.result is None and not (step.told or step.failed):
            raise self.depart(f"The result of the tool {name} was not recorded.", step)
        self.served_tools += 1
        return step

    def finish(self) -> None:
        if step := next(iter(self._waiting), None):
            self.depart(f"The agent never made model call {self.number[step]} of {len(self.number)}.", step)


def _swapped_results(step: Step, sent: Prompt) -> list[Difference]:
    """Results may come in any order, but each under the id of its own call."""
    assert step.prompt
    recorded, live = _latest_results(step.prompt), _latest_results(sent)
    return [
        difference("tool_result", call_id, item.text, live[call_id].text)
        for call_id, item in recorded.items()
        if call_id in live and item.key != live[call_id].key
    ]


def _latest_results(prompt: Prompt) -> dict[str, Item]:
    latest = list(takewhile(lambda item: item.role == "tool", reversed(prompt.items)))
    by_id = {item.part.id: item for item in latest if item.part.id}
    return by_id if len(by_id) == len(latest) else {}
