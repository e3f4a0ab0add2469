"""Run diffs and drift reports, for the terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from rich.text import Text

from ..analysis.diff.drift import Drift, Group
from ..analysis.diff.report import AlignedStep, RunDiff, Side
from ..analysis.diff.totals import Budget, Change
from ..analysis.transcript.differences import Difference
from .output import UNKNOWN, count, duration, money, one_line, percent, print_notes, print_table, say, when

Format = Callable[[float | None], str]

_SHOWN_AT_EACH_END = 6
_MOST_STEPS = 40
_MARKS = {
    "same": Text(""),
    "changed": Text("~", "yellow"),
    "diverged": Text("≠", "red"),
    "only_a": Text("-", "red"),
    "only_b": Text("+", "green"),
}


def _mean(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.1f}"


def _percent(share: float | None) -> str:
    return percent(share, digits=1)


_RUN_TOTALS: dict[str, tuple[str, Format]] = {
    "model_calls": ("Model calls", count),
    "tool_calls": ("Tool calls", count),
    "input_tokens": ("Input tokens", count),
    "output_tokens": ("Output tokens", count),
    "cost_usd": ("Cost", money),
    "duration_ms": ("Took", duration),
}
_DRIFT_METRICS: dict[str, tuple[str, Format]] = {
    "runs": ("Runs", count),
    "cost_usd": ("Cost in all", money),
    "tokens_per_run": ("Tokens a run", count),
    "cost_per_run": ("Cost a run", money),
    "model_calls_per_run": ("Model calls a run", _mean),
    "tool_calls_per_run": ("Tool calls a run", _mean),
    "input_tokens_per_call": ("Input tokens a call", count),
    "context_system": ("  system prompt", count),
    "context_tools": ("  tool definitions", count),
    "context_user": ("  user", count),
    "context_history": ("  history", count),
    "context_tool_results": ("  tool results", count),
    "context_retrieval": ("  retrieval", count),
    "context_memory": ("  memory", count),
    "output_tokens_per_call": ("Output tokens a call", count),
    "cache_read_share": ("Input read from cache", _percent),
    "run_p50_ms": ("Run, median", duration),
    "run_p95_ms": ("Run, p95", duration),
    "model_p50_ms": ("Model call, median", duration),
    "model_p95_ms": ("Model call, p95", duration),
    "first_token_p95_ms": ("First token, p95", duration),
    "tool_p95_ms": ("Tool call, p95", duration),
    "run_error_rate": ("Runs with an error", _percent),
    "model_error_rate": ("Model calls that failed", _percent),
    "tool_error_rate": ("Tool calls that failed", _percent),
}


def print_differences(heading: str, found: Sequence[Difference], sides: tuple[str, str] = ("A", "B")) -> None:
    if not found:
        return
    say(f"\n{heading}", "bold")
    width = max(map(len, sides))
    hidden = len(found) - 2 * _SHOWN_AT_EACH_END
    for each in found if hidden < 2 else [*found[:_SHOWN_AT_EACH_END], None, *found[-_SHOWN_AT_EACH_END:]]:
        if each is None:
            say(f"  … {hidden:,} more, which --json lists", "dim")
            continue
        subject = f": {one_line(each.subject, 60)}" * bool(each.subject)
        say(f"  {each.what.replace('_', ' ')}{subject}" + f" (step {each.step})" * bool(each.step))
        for side, value, style in zip(sides, (each.a, each.b), ("red", "green"), strict=True):
            shown = "(none)" if value is None else one_line(value.replace("\n", "⏎"), 160)
            say(f"    {side:<{width}}  {shown}", "dim" if value is None else style)


def print_run_diff(diff: RunDiff, full: bool) -> None:
    for label, head in (("A", diff.a), ("B", diff.b)):
        say(f"{label}  {head.trace_id}  {when(head.start_time)}  {one_line(head.name, 60)}")
    if divergence := diff.divergence:
        say(f"\nFirst divergence at step {divergence.step}. {one_line(divergence.summary, 300)}", "bold red")
        sides = (("A", divergence.a), ("B", divergence.b))
        say(
            "  " + ", ".join(f"span {side.span_id} in {label}" for label, side in sides if side and side.span_id), "dim"
        )
        print_differences("Coming out", divergence.coming_out)
        print_differences("What differed going in", divergence.going_in)
        if not divergence.going_in:
            say("\nNothing that was recorded differed going in.")
    else:
        say("\nNo divergence: both runs took the same steps, as far as they were recorded.", "bold green")
        found = [each for step in diff.steps for each in step.going_in + step.coming_out]
        print_differences("What differed without changing that", found)
    if diff.steps:
        say()
        headings = ("STEP", "", "A", "B", "TOKENS", "COST", "TOOK")
        rows = _step_rows(diff.steps, divergence.step if divergence else 1, full)
        print_table(headings, rows, ("STEP", "TOKENS", "COST", "TOOK"))
    _print_changes(diff.totals, _RUN_TOTALS)
    print_notes(diff.notes)


def _step_rows(steps: list[AlignedStep], focus: int, full: bool) -> Iterator[Sequence[str | Text]]:
    """Of a long run, only the first steps that differ, with their neighbours."""
    shown = {step.number for step in steps}
    if not full and len(steps) > _MOST_STEPS:
        notable = [step.number for step in steps if step.status != "same" and step.number >= focus]
        shown = set(sorted({number + near for number in notable for near in (-1, 0, 1)})[:_MOST_STEPS])
    for is_shown, group in groupby(steps, lambda step: step.number in shown):
        if is_shown:
            yield from map(_step_row, group)
        else:
            statuses = [step.status for step in group]
            differing = len(statuses) - statuses.count("same")
            yield "…", "", Text(f"{len(statuses):,} steps, {differing:,} differ (see --full)", "dim")


def _step_row(step: AlignedStep) -> Sequence[str | Text]:
    def delta(format: Format, *fields: str) -> str:
        values = [[getattr(side, field) for field in fields] if side else [0] for side in (step.a, step.b)]
        if any(all(value is None for value in side) for side in values):
            return ""
        ours, theirs = (sum(filter(None, side)) for side in values)
        return _signed(theirs - ours, format)

    deltas = delta(count, "input_tokens", "output_tokens"), delta(money, "cost_usd"), delta(duration, "duration_ms")
    return str(step.number), _MARKS[step.status], _cell(step.a), _cell(step.b), *deltas


def _cell(side: Side | None) -> Text:
    if side is None:
        return Text("")
    label = f"model → {side.summary or UNKNOWN}" if side.kind == "model" else f"{side.name} {side.summary}"
    return Text(one_line("✗ " * bool(side.failed) + label, 44), "red" if side.failed else "")


def print_drift(drift: Drift) -> None:
    say(f"A  {drift.a.selection.text}\nB  {drift.b.selection.text}")
    tokens = drift.metrics["tokens_per_run"]
    if tokens.ratio is not None:
        say(f"\nTokens a run went from {count(tokens.a)} to {count(tokens.b)} ({tokens.ratio - 1:+.1%}).", "bold")
    for cause in drift.causes:
        say(f"  {_signed(cause.tokens_per_run, count):>9}  {cause.summary}")
    if drift.system_prompt:
        print_differences("Where the text differs", [drift.system_prompt])
    _print_changes(drift.metrics, _DRIFT_METRICS)
    rows = [(name.replace("_", " "), _variants(drift.a, name), _variants(drift.b, name)) for name in drift.a.variants]
    if rows := [row for row in rows if row[1] != row[2]]:
        say()
        print_table(("IN USE", "A", "B"), rows)
    print_notes(drift.notes)


def _variants(group: Group, name: str) -> str:
    return "\n".join(f"{one_line(each.value, 40)} ({each.share:.0%})" for each in group.variants[name]) or UNKNOWN


def _print_changes(changes: dict[str, Change], wanted: dict[str, tuple[str, Format]]) -> None:
    def row(change: Change, label: str, format: Format) -> Iterable[str]:
        relative = (
            f"{change.ratio - 1:+.1%}" if change.ratio is not None and change.delta and format != _percent else ""
        )
        return label, format(change.a), format(change.b), _signed(change.delta or 0, format), relative

    rows = [tuple(row(changes[name], *how)) for name, how in wanted.items() if changes[name].a or changes[name].b]
    say()
    print_table(("", "A", "B", "CHANGE", "BY"), rows, ("A", "B", "CHANGE", "BY"))


def _signed(number: float, format: Format) -> str:
    size = format(abs(number))
    return ("+" if number > 0 else "-") + size if any(digit in size for digit in "123456789") else ""


def print_budget(budget: Budget) -> None:
    verdict, style = ("Over", "bold red") if budget.exceeded else ("Within", "bold green")
    say(
        f"\n{verdict} the token budget: B uses {count(budget.used)} tokens a run, and may use {count(budget.limit)}.",
        style,
    )
