"""The rules that read each trace's messages, tool arguments and results."""

from collections import defaultdict

import msgspec

from ...pipeline.vocabulary import Kind, Slot
from .copied_values import trace_values
from .dialogue import Dialogue
from .inquiry import Inquiry
from .ledger import Edge, Evidence, Finding, Severity
from .steps import Step, steps_by_trace

_CALLS_LOOKED_AHEAD = 8
_LONGEST_CYCLE = 4
_canonical = msgspec.json.Encoder(order="sorted").encode


def follow_exchanges(inquiry: Inquiry, loop_length: int) -> None:
    for steps in steps_by_trace(inquiry.spans):
        dialogue = Dialogue(inquiry.spans, inquiry.ledger)
        unheard = dialogue.follow(steps)
        inquiry.steps.update({step.row: step for step in steps})
        for tool in unheard:
            _look_for_result(inquiry, tool)
        with_arguments = [step for step in steps if step.arguments is not None]
        trace_values(steps, with_arguments, dialogue.sources, inquiry.ledger)
        if len(with_arguments) >= loop_length:
            _find_loops(inquiry, with_arguments, loop_length)


def _look_for_result(inquiry: Inquiry, tool: Step) -> None:
    """No input was seen to hold this tool's result. Either inputs are missing from the record, or it was lost."""
    spans, requester = inquiry.spans, tool.requester
    if requester is None or tool.kind != Kind.tool:
        return
    asked_with = spans.conversations.texts_of(requester.row, Slot.INPUT)[-1:]
    for model in spans.after(tool.row, inquiry.models, _CALLS_LOOKED_AHEAD):
        sent = spans.conversations.texts_of(model, Slot.INPUT)
        if not sent or spans.batch.records["dropped_attributes"][model]:
            if spans.enclosing(model, Kind.tool) == spans.enclosing(requester.row, Kind.tool):
                tool.receiver = model
                detail = "the next model call, whose input was not recorded in full"
                inquiry.ledger.edge(tool.row, model, Edge.result_injected, Evidence.strongly_supported, detail)
                return
        elif asked_with and asked_with[0] in sent:
            if Kind.compaction not in spans.kind[tool.row : model].tolist():
                detail = f"the conversation went on in span {spans.hex_id(model)} without its result"
                inquiry.ledger.finding(tool.row, Finding.result_not_injected, Severity.warning, tool.name, detail)
            return


def _find_loops(inquiry: Inquiry, tools: list[Step], loop_length: int) -> None:
    """A loop soon asks the same question again and gets the same answer. A call that learns something is none."""
    questions = [(tool.name, _canonical(tool.arguments)) for tool in tools]
    if len(set(questions)) + loop_length - 1 > len(tools):
        return
    by_question: defaultdict[tuple[str, bytes], list[int]] = defaultdict(list)
    for place, question in enumerate(questions):
        by_question[question].append(place)
    for repeats in (places for places in by_question.values() if len(places) >= loop_length):
        answers = [None if inquiry.spans.failed[tools[place].row] else tools[place].bare_result for place in repeats]
        by_answer: defaultdict[str | None, list[int]] = defaultdict(list)
        for place, answer in zip(repeats, answers, strict=True):
            by_answer[answer].append(place)
        for answer, places in by_answer.items():
            spreads = (last - first for first, last in zip(places, places[loop_length - 1 :], strict=False))
            if any(spread <= _LONGEST_CYCLE * (loop_length - 1) for spread in spreads):
                first, got_out = tools[places[0]], answers[-1] not in (answer, None)
                detail = f"{len(places)} calls had the same arguments and got nothing new" + ", until one did" * got_out
                severity = Severity.info if got_out else Severity.warning
                inquiry.ledger.finding(first.row, Finding.loop, severity, first.name, detail)
