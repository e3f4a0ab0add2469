"""Leaves one message out of a recorded prompt, to learn whether the model's action depended on it."""

from math import comb
from typing import Literal

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from ...pipeline.errors import UserError
from ...processors.causal_edges.ledger import Edge, Evidence
from ..store import Store
from ..transcript import Item, Step, Transcript
from .trials import LONGEST_SUMMARY, Sender, Tally, tally

Verdict = Literal["verified", "no_effect", "inconclusive", "flaky_control"]

LEFT_OUT = "[no result]"
"""Stands for a tool's result, since the APIs refuse a call without one."""
_SIGNIFICANCE = 0.05


class Counterfactual(msgspec.Struct):
    """An edge, and which experiment showed it."""

    from_trace_id: str
    from_span_id: str
    to_trace_id: str
    to_span_id: str
    type: str
    detail: str
    experiment: str


class Ablation(msgspec.Struct):
    trace_id: str
    call: int
    span_id: str | None
    message: int
    role: str
    left_out: str
    recorded: str
    control: list[Tally]
    ablated: list[Tally]
    verdict: Verdict
    explanation: str
    edge: Counterfactual | None
    notes: list[str]


def ablate(sender: Sender, without: str, call: int | None, trials: int) -> Ablation:
    """`without` is a message's number, a role, a tool's name or a span id. `call` defaults to the first that has it."""
    number, step, place = _find(sender, without, call)
    assert step.prompt and step.answer and step.span_id
    messages = step.prompt.messages()
    message = messages[place]
    rest = [*messages[:place], *_remains(message, place), *messages[place + 1 :]]
    if all(items[0].role == "system" for items in rest):
        raise UserError(f"Message {place + 1} is all that model call {number} was asked. Choose a later --call.")
    # In turns, so that a change at the endpoint meets both alike.
    answers = [(sender.ask(step, messages), sender.ask(step, rest)) for _ in range(trials)]
    control, ablated = (tally(step, list(arm)) for arm in zip(*answers, strict=True))
    verdict, explanation = _verdict(control, ablated)
    edge = None
    if verdict == "verified":
        source, type = _source_of(message, step, sender.run)
        model = sender.upstream.model or step.name
        ends = (source.trace_id, source.span_id) if source else (sender.run.trace_id, sender.run.root_span_id)
        detail = f"replayed on {model} without message {place + 1} ({message[0].role}): {explanation}"
        experiment = f"{step.span_id} {place} {model}"
        edge = Counterfactual(ends[0], ends[1] or "", step.trace_id, step.span_id, type, detail, experiment)
    return Ablation(
        trace_id=sender.run.trace_id,
        call=number,
        span_id=step.span_id,
        message=place + 1,
        role=message[0].role,
        left_out=message[0].text[:LONGEST_SUMMARY],
        recorded=step.answer.summary[:LONGEST_SUMMARY],
        control=control,
        ablated=ablated,
        verdict=verdict,
        explanation=explanation,
        edge=edge,
        notes=sender.notes,
    )


def _verdict(control: list[Tally], ablated: list[Tally]) -> tuple[Verdict, str]:
    trials = sum(each.count for each in control)
    if strays := sum(each.count for each in control if not each.same_action):
        return "flaky_control", f"the unchanged prompt itself changed the action in {strays} of {trials} trials"
    # A change of wording means something only from a model that otherwise repeats itself word for word.
    by_text = all(each.identical for each in control)
    changed = sum(each.count for each in ablated if not (each.identical if by_text else each.same_action))
    what = "answer" if changed and all(each.same_action for each in ablated) else "action"
    explanation = f"the {what} changed in {changed} of {trials} trials, and in none of {trials} with it"
    if not changed:
        unread = "" if by_text else "; its wording varies anyway, and was not compared"
        return "no_effect", f"the action stayed the same in all {trials} trials{unread}"
    # Fisher's exact test: how often would all the changes fall on this side, if the message made no difference?
    chance = comb(trials, changed) / comb(2 * trials, changed)
    return "verified" if chance <= _SIGNIFICANCE else "inconclusive", explanation


def _find(sender: Sender, without: str, call: int | None) -> tuple[int, Step, int]:
    told = {step.told for step in sender.run.steps if without in (step.name, step.span_id) and step.told}
    for number, step in sender.calls([call] if call else ()).items():
        messages = step.prompt.messages() if step.prompt else []
        places = [
            place
            for place, items in enumerate(messages)
            if without in (str(place + 1), items[0].role) or items[0] in told
        ]
        if len(places) > 1:
            numbers = ", ".join(str(place + 1) for place in places[:10])
            raise UserError(f"{without!r} fits messages {numbers} of model call {number}. Give one of those numbers.")
        if places:
            return number, step, places[0]
    raise UserError(
        f"{f'Model call {call} has no' if call else 'No model call has a'} message {without!r}. "
        "Give a message's number (--list shows them), a role, or a tool's name or span id."
    )


def _remains(message: list[Item], place: int) -> list[list[Item]]:
    if message[0].role == "tool":
        return [[replace(message[0], part=replace(message[0].part, response=LEFT_OUT, failed=False))]]
    calls = [item for item in message if item.part.type == "tool_call"]
    if len(calls) == len(message):
        raise UserError(f"Message {place + 1} only asks for tools, and cannot go while their results stay. Choose one.")
    return [calls] if calls else []


def _source_of(message: list[Item], call: Step, run: Transcript) -> tuple[Step | None, Edge]:
    """The step that the message came from. None stands for the run's own input."""
    first = message[0]
    earlier = [step for step in run.steps if step is not call and step.start <= call.start][::-1]
    told = [step for step in earlier if step.told and step.told.key == first.key]
    if tool := next((step for step in told if step.told is first), next(iter(told), None)):
        return (tool, Edge.result_injected) if tool.span_id else (tool.turn, Edge.link)
    for step in earlier:
        if step.answer and first.key in step.answer.keys:
            return step, Edge.link
        # Documents get the credit only if there is little else in the message.
        if sum(len(text) for text in step.documents if text in first.text) > len(first.text) / 2:
            return step, Edge.memory_injected if step.kind == "memory" else Edge.retrieved_into
    return None, Edge.link


def store_edge(store: Store, edge: Counterfactual) -> None:
    """As a part of its own, which no release replaces, and the same experiment does. It expires with its trace."""
    part = -1 - (xxh3_64_intdigest(edge.experiment.encode()) >> 2)
    values = msgspec.structs.asdict(edge) | {"evidence": str(Evidence.counterfactual_verified), "type": str(edge.type)}
    names = [name for name in values if name != "experiment"]
    store.clickhouse.command(
        f"""
        INSERT INTO stored_edges (received, version, trace_id, part, {", ".join(f"`edges.{name}`" for name in names)})
        SELECT min(received), toUnixTimestamp64Nano(now64(9)), trace_id, {{part:Int64}},
            {", ".join(f"[{{{name}:String}}]" for name in names)}
        FROM stored_traces WHERE trace_id = {{to_trace_id:String}} GROUP BY trace_id
        """,
        values | {"part": part},
    )
