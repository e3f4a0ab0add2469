"""Follows one trace's exchange between model and tools: who asked for each call, and where its result went."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TypeVar

import msgspec

from ...pipeline.vocabulary import Kind
from ..conversation import Part
from .comparing import changed_arguments, holds, is_cut, same_arguments, same_tool
from .ledger import Edge, Evidence, Finding, Ledger, Severity
from .spans import CLOCK_SLACK, Spans
from .steps import Step

Source = tuple[str, Step | None]
"""A text that the run has seen, and the tool, retrieval or recall that it came from, if any."""

_T = TypeVar("_T")
_MODEL, _TOOL, _HANDOFF = Kind.model.value, Kind.tool.value, Kind.handoff.value
_REQUESTED, _INJECTED = Edge.requested, Edge.result_injected
_OBSERVED, _INFERRED = Evidence.observed, Evidence.strongly_supported
_ERROR_TEXT = re.compile(r'\W{0,4}(an? )?error\b(?!"\s*:\s*(null|false|""))', re.IGNORECASE)
_SEARCHED = 32
"""Without an id, so many of the oldest and of the newest candidates are compared. It keeps the cost linear."""


class _Request(msgspec.Struct, eq=False, gc=False):
    call: Part
    model: Step
    evidence: Evidence


class Dialogue:
    def __init__(self, spans: Spans, ledger: Ledger) -> None:
        self._spans, self._ledger = spans, ledger
        self.sources: list[Source] = []
        # Both are keyed by call id, or by the object itself where there is none.
        self._asked: dict[Any, _Request] = {}
        self._waiting: dict[Any, Step] = {}
        self._mute: Step | None = None
        """The last model call, if its answer was not recorded."""
        self._errors: dict[str, list[Step]] = {}
        """By tool, the model calls whose request has no span and was answered with an error."""

    def follow(self, steps: list[Step]) -> list[Step]:
        """Write down the edges, and return the tool calls whose result no model call was seen to get."""
        for index, step in enumerate(steps):
            if step.kind == _MODEL:
                self._hear(step)
                step.heard = len(self.sources)
                self._mute = None
                if step.answered:
                    self._note_answer(step)
                elif not self._spans.failed[step.row]:
                    self._recover_answer(step, steps, index)
            elif step.kind in (_TOOL, _HANDOFF):
                step.heard = len(self.sources)
                self._find_request(step)
                self._waiting[step.call_id or step] = step
                self.sources.append((step.result, step))
            else:
                self.sources += [(found.content, step) for found in self._spans.conversations.documents_of(step.row)]
        for name in list(self._errors):
            self._report_errors(name, recovered=False)
        return list(self._waiting.values())

    # What the model asked for

    def _note_answer(self, model: Step) -> None:
        for message in model.answered:
            for part in message.parts:
                if part.type == "tool_call":
                    self._ask(_Request(part, model, _OBSERVED))
                else:
                    self.sources.append((part.content, None))

    def _recover_answer(self, model: Step, steps: list[Step], index: int) -> None:
        """An answer that was not recorded is repeated in the history that the next call is sent."""
        following = next((steps[i] for i in range(index + 1, len(steps)) if steps[i].kind == _MODEL), None)
        if following and following.start < model.end - CLOCK_SLACK:
            return  # With two calls at once, order says nothing.
        self._mute = model
        for message in following.sent if following else ():
            for part in message.parts:
                if part.type == "tool_call":
                    self._ask(_Request(part, model, _INFERRED))

    def _ask(self, request: _Request) -> None:
        key = request.call.id
        clashes = key in self._asked and self._asked[key].model is request.model
        self._asked[request if clashes or not key else key] = request

    def _find_request(self, tool: Step) -> None:
        request, detail = self._asked.pop(tool.call_id, None), "call id"
        if request:
            evidence = request.evidence
        elif (attempt := self._waiting.get(tool.call_id)) and attempt.requester:
            tool.requester = attempt.requester
            self._ledger.edge(attempt.requester.row, tool.row, _REQUESTED, _OBSERVED, detail)
            return
        elif request := self._take_request_by_name(tool):
            proven = tool.arguments is not None and same_arguments(request.call.arguments, tool.arguments)
            evidence, detail = (request.evidence, "tool name and arguments") if proven else (_INFERRED, "tool name")
            tool.call_id, tool.id_evidence = request.call.id or tool.call_id, evidence
        else:
            self._infer_request(tool)
            return
        tool.requester = request.model
        if request.evidence is _INFERRED:
            detail += ", in the next call's history"
        self._ledger.edge(request.model.row, tool.row, _REQUESTED, evidence, detail)
        if tool.arguments is None:
            tool.arguments = request.call.arguments
        elif tool.arguments != request.call.arguments:
            self._compare_arguments(tool, request.call.arguments)

    def _take_request_by_name(self, tool: Step) -> _Request | None:
        name = tool.name or ("handoff" if tool.kind == _HANDOFF else "")
        keys = [key for key in _both_ends(self._asked) if same_tool(self._asked[key].call.name, name)]
        if len(keys) > 1:
            # Of equals the first is taken, so parallel calls are paired in order.
            keys = [max(keys, key=lambda key: self._fit(self._asked[key], tool))]
        return self._asked.pop(keys[0]) if keys else None

    def _fit(self, request: _Request, tool: Step) -> tuple[bool, bool, int, int]:
        shared = set(self._spans.ancestors(tool.row)).intersection(self._spans.ancestors(request.model.row))
        finished = request.model.end <= tool.start + CLOCK_SLACK
        return same_arguments(request.call.arguments, tool.arguments), finished, len(shared), request.model.start

    def _infer_request(self, tool: Step) -> None:
        spans, model = self._spans, self._mute
        if model is None or spans.enclosing(tool.row, Kind.tool) != spans.enclosing(model.row, Kind.tool):
            return
        if tool.call_id or spans.text("stop_reason", model.row) == "tool_call":
            tool.requester = model
            detail = "the last model call, whose answer was not recorded"
            self._ledger.edge(model.row, tool.row, _REQUESTED, _INFERRED, detail)

    def _compare_arguments(self, tool: Step, requested: Any) -> None:
        if changed := changed_arguments(requested, tool.arguments):
            detail = f"it ran with other values than the model gave for {', '.join(changed)}"
            self._ledger.finding(tool.row, Finding.arguments_changed, Severity.info, tool.name, detail)
        if isinstance(requested, dict) and not isinstance(tool.arguments, dict):
            tool.arguments = requested if same_arguments(requested, tool.arguments) else tool.arguments

    # What the model was told

    def _hear(self, model: Step) -> None:
        for message in model.sent:
            for part in message.parts:
                if part.type == "tool_call_response":
                    self._hear_response(model, part)
                elif part.content:
                    self.sources.append((part.content, None))
                    if self._waiting:
                        self._hear_quotes(model, part.content)

    def _hear_quotes(self, model: Step, text: str) -> None:
        for key in [key for key in self._finished(model) if holds(text, self._waiting[key])]:
            self._inject(self._waiting.pop(key), model, text, _OBSERVED, "result text")

    def _hear_response(self, model: Step, part: Part) -> None:
        if tool := self._waiting.pop(part.id, None):
            self._inject(tool, model, part.response, tool.id_evidence, "call id")
            return
        request = self._asked.pop(part.id, None)
        keys = [] if request else list(self._finished(model))
        if (key := next((key for key in keys if holds(part.response, self._waiting[key])), None)) is not None:
            self._inject(self._waiting.pop(key), model, part.response, _OBSERVED, "result text")
        elif (key := next((key for key in keys if _may_answer(part, self._waiting[key])), None)) is not None:
            self._inject(self._waiting.pop(key), model, part.response, _INFERRED, "order of the responses")
        else:
            self.sources.append((part.response, None))
            if request and (part.failed or _ERROR_TEXT.match(part.response)):
                self._errors.setdefault(request.call.name, []).append(request.model)
            elif request:
                self._report_errors(request.call.name, recovered=True)

    def _finished(self, model: Step) -> Iterator[Any]:
        return (key for key in _both_ends(self._waiting) if self._waiting[key].end <= model.start + CLOCK_SLACK)

    def _inject(self, tool: Step, model: Step, text: str, evidence: Evidence, detail: str) -> None:
        self._ledger.edge(tool.row, model.row, _INJECTED, evidence, detail)
        tool.receiver = model.row
        if not tool.result:
            tool.result = text
            self.sources.append((text, tool))
        elif is_cut(text, tool):
            detail = f"the model got {len(text):,} of its result's {len(tool.bare_result):,} characters"
            self._ledger.finding(tool.row, Finding.result_truncated, Severity.warning, tool.name, detail)
        if self._errors and not self._spans.failed[tool.row]:
            self._report_errors(tool.name, recovered=True)

    def _report_errors(self, name: str, recovered: bool) -> None:
        for model in self._errors.pop(name, ()):
            detail = "a call that no span records was answered with an error"
            detail += ", and a later call succeeded" if recovered else ""
            severity = Severity.info if recovered else Severity.warning
            self._ledger.finding(model.row, Finding.unrecorded_tool_error, severity, name, detail)


def _may_answer(response: Part, tool: Step) -> bool:
    """Whether nothing speaks against it."""
    if tool.requester is None or (response.id and tool.call_id and response.id not in tool.call_id):
        return False
    return not response.name or same_tool(response.name, tool.name)


def _both_ends(candidates: dict[_T, Any]) -> Iterator[_T]:
    if len(candidates) <= 2 * _SEARCHED:
        return iter(candidates)
    return chain(islice(candidates, _SEARCHED), islice(reversed(candidates), _SEARCHED))
