"""Two runs, step by step."""

from collections.abc import Sequence

import msgspec

from ...processors.causal_edges.comparing import same_arguments
from ...processors.conversation.loose_json import as_text
from ..run import open_run, sum_of_known
from ..store import Store
from ..transcript import Spelling, Step, Transcript, read_transcript
from ..transcript.differences import Difference, difference, of_actions, of_prompts, of_settings
from .alignment import Pair, align
from .report import AlignedStep, Divergence, Head, RunDiff, Side
from .totals import change

_LONGEST_SUMMARY = 300
_NOT_BEHAVIOUR = ("wording", "tool_result", "documents")
"""Outcomes that matter only through what a model makes of them."""


def diff_runs(store: Store, a: str, b: str, ignore: Sequence[str] = ()) -> RunDiff:
    """`a` and `b` are trace ids, or their first digits. `ignore` has expressions for text that is expected to vary."""
    return diff_transcripts(*(read_transcript(open_run(store, trace_id), ignore) for trace_id in (a, b)))


def diff_transcripts(a: Transcript, b: Transcript) -> RunDiff:
    unseen_in_a, unseen_in_b = _unrecorded_kinds(a, b), _unrecorded_kinds(b, a)
    comparable = ([step for step in run.steps if step.kind not in unseen_in_a | unseen_in_b] for run in (a, b))
    comparer, pairs = _Comparer(a.spelling), align(*comparable, spelling=a.spelling)
    steps: list[AlignedStep] = []
    divergence = None
    for place, (ours, theirs) in enumerate(pairs):
        facing = ours, theirs
        if not (divergence or (ours and theirs)):
            facing = _next_step(pairs[place:], 0), _next_step(pairs[place:], 1)
        steps.append(step := comparer.compare(place + 1, ours, theirs, *facing))
        if not divergence and step.status not in ("same", "changed"):
            divergence = _divergence(steps, *facing, a.spelling)
    ours, theirs = _totals(a), _totals(b)
    return RunDiff(
        *(Head(run.trace_id, run.name, run.start_time, run.has_error) for run in (a, b)),
        divergence=divergence,
        totals={name: change(ours[name], theirs[name]) for name in ours},
        steps=steps,
        notes=_notes("A", a, unseen_in_a) + _notes("B", b, unseen_in_b),
    )


def _next_step(pairs: list[Pair], side: int) -> Step | None:
    return next((pair[side] for pair in pairs if pair[side]), None)


def _unrecorded_kinds(run: Transcript, other: Transcript) -> set[str]:
    """The kinds of the other's steps that `run` may well have taken without leaving a record."""
    lacking = {step.kind for step in other.steps} - {step.kind for step in run.steps}
    if not run.steps or any(step.kind == "other" for step in run.steps + other.steps):
        return set()
    recorders = [{step.recorder for step in side.steps if step.span_id} for side in (run, other)]
    if recorders[0].isdisjoint(recorders[1]):
        return lacking - ({"tool"} if any(step.answer for step in run.steps) else set())
    has_tool_spans = any(step.kind == "tool" and step.span_id for step in other.steps)
    return set() if has_tool_spans or any(step.answer for step in run.steps) else lacking & {"tool"}


class _Comparer:
    """Reports each difference once, although it stays in the conversation."""

    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling
        self._known_items: set[int] = set()
        self._known_settings: set[tuple[str | None, ...]] = set()

    def compare(self, number: int, a: Step | None, b: Step | None, *facing: Step | None) -> AlignedStep:
        """`facing` are the two steps whose inputs are compared: where one run lacks the step, its next one."""
        going_in = self._going_in(*facing)
        coming_out = _coming_out(a, b, self._spelling) if a and b else []
        for found in going_in + coming_out:
            found.step = number
        if coming_out or not (a and b):
            for step in filter(None, (a, b)):
                self._known_items.update(step.answer.keys if step.answer else [step.told.key] if step.told else ())
        if not (a and b):
            status = "only_a" if a else "only_b"
        elif any(found.what not in _NOT_BEHAVIOUR for found in coming_out):
            status = "diverged"
        else:
            status = "changed" if going_in or coming_out else "same"
        return AlignedStep(number, status, _side(a), _side(b), going_in, coming_out)

    def _going_in(self, a: Step | None, b: Step | None) -> list[Difference]:
        if not (a and b and a.kind == b.kind and a.kind in ("model", "embedding")):
            return []
        settings = {msgspec.structs.astuple(found): found for found in of_settings(a, b, self._spelling)}
        found = [setting for key, setting in settings.items() if key not in self._known_settings]
        self._known_settings.update(settings)
        if a.prompt and b.prompt:
            found = of_prompts(a.prompt, b.prompt, self._spelling, self._known_items) + found
        return found


def _coming_out(a: Step, b: Step, spelling: Spelling) -> list[Difference]:
    found = []
    if a.arguments is not None and b.arguments is not None and not _one_is_bare(a.arguments, b.arguments):
        found += _unless_equal("arguments", a.name, spelling.of(a.arguments), spelling.of(b.arguments))
    if a.failed is not None and b.failed is not None and a.failed != b.failed:
        outcomes = (f"failed: {step.error}".removesuffix(": ") if step.failed else "succeeded" for step in (a, b))
        return [*found, difference("outcome", "" if a.kind == "model" else a.name, *outcomes)]
    if a.answer and b.answer and a.answer.fingerprint != b.answer.fingerprint:
        if other_action := of_actions(a.answer, b.answer):
            return other_action
        found += _unless_equal("wording", "", a.answer.text, b.answer.text)
    if a.stop_reason and b.stop_reason:
        found += _unless_equal("stop_reason", "", a.stop_reason, b.stop_reason)
    results = (a.told.text, b.told.text) if a.told and b.told else (a.result, b.result)
    if results[0] is not None and results[1] is not None:
        what = "documents" if a.documents or b.documents else "tool_result"
        found += _unless_equal(what, a.name, spelling.of_result(results[0]), spelling.of_result(results[1]))
    return found


def _one_is_bare(a: object, b: object) -> bool:
    """Whether one side recorded only the value of the other's single argument."""
    return same_arguments(a, b) if not isinstance(b, dict) else not isinstance(a, dict) and same_arguments(b, a)


def _unless_equal(what: str, subject: str, a: str, b: str) -> list[Difference]:
    return [] if a == b else [difference(what, subject, a, b)]


def _divergence(steps: list[AlignedStep], a: Step | None, b: Step | None, spelling: Spelling) -> Divergence:
    *earlier, here = steps
    going_in = [found for step in earlier for found in step.going_in + step.coming_out] + here.going_in
    coming_out = _coming_out(a, b, spelling) if a and b and a.kind == b.kind == "model" else here.coming_out
    for found in coming_out:
        found.step = here.number
    return Divergence(here.number, _sentence(here, a, b), _side(a), _side(b), coming_out, going_in)


def _sentence(here: AlignedStep, a: Step | None, b: Step | None) -> str:
    ours, theirs = _deed(a), _deed(b)
    if ours != theirs:
        return f"In A {ours}, and in B {theirs}."
    if here.status != "diverged":
        return f"Only {here.status[-1].upper()} has this step, in which {ours}."
    how = {"answer": "but not alike", "stop_reason": "but stops for different reasons"}
    what = next(found.what for found in here.coming_out if found.what not in _NOT_BEHAVIOUR)
    return f"In both runs {ours}, {how.get(what, 'but with different arguments')}."


def _deed(step: Step | None) -> str:
    if step is None:
        return "the run has ended"
    if step.kind != "model":
        return f"{step.kind} {step.name} {'fails' if step.failed else 'runs'}".removeprefix("other ")
    if step.failed:
        return "the model call fails"
    if step.answer and step.answer.calls:
        return "the model asks for " + ", ".join(sorted({call.part.name for call in step.answer.calls}))
    return "the model answers" if step.answer else "the model is called"


def _side(step: Step | None) -> Side | None:
    if step is None:
        return None
    summary = step.answer.summary if step.answer else as_text(step.arguments)
    return Side(
        summary=summary[:_LONGEST_SUMMARY] + "…" * (len(summary) > _LONGEST_SUMMARY),
        **{name: getattr(step, name) for name in Side.__struct_fields__ if name != "summary"},
    )


def _totals(run: Transcript) -> dict[str, float | None]:
    models = run.model_calls
    tokens = {name: sum_of_known(getattr(step, name) for step in models) for name in ("input_tokens", "output_tokens")}
    return {
        "model_calls": len(models),
        "tool_calls": sum(step.kind == "tool" for step in run.steps),
        **tokens,
        "tokens": sum_of_known(tokens.values()),
        "cost_usd": sum_of_known(step.cost_usd for step in run.steps),
        "duration_ms": run.duration_ms,
    }


def _notes(label: str, run: Transcript, unrecorded: set[str]) -> list[str]:
    gaps = [step.gap for step in run.steps if step.gap]
    notes = [
        f"{label}: the content of {gaps.count(gap)} of {len(run.steps)} steps was not compared: {gap}."
        for gap in dict.fromkeys(gaps)
    ]
    if unrecorded:
        notes.append(f"{label} has no record of {' or '.join(sorted(unrecorded))} steps, so the other's are left out.")
    if uncounted := sum(step.input_tokens is None and not step.failed for step in run.model_calls):
        notes.append(f"{label}: {uncounted} of {len(run.model_calls)} model calls recorded no token counts.")
    return notes
