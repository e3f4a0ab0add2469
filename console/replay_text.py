"""What replays found, for the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from .diff_text import print_differences
from .output import one_line, print_notes, print_table, say

if TYPE_CHECKING:
    from ..analysis.replay.ablation import Ablation
    from ..analysis.replay.listing import ListedCall
    from ..analysis.replay.recording import Replayability
    from ..analysis.replay.session import Rerun
    from ..analysis.replay.trials import Tally, Trials

_WIDTH = 100
_MOST_TALLIES = 5
_VERDICTS = {
    "verified": ("The message mattered: without it {}.", "bold green"),
    "no_effect": ("No effect was seen: without the message {}.", "bold"),
    "inconclusive": ("Inconclusive: without the message {}, which could be chance. Use more --trials.", "bold yellow"),
    "flaky_control": ("This proves nothing: {}. Try --mode strict.", "bold yellow"),
}


def print_replayability(states: list[Replayability]) -> None:
    rows = [
        (
            state.trace_id,
            one_line(state.name, 28),
            str(state.model_calls),
            Text(f"no: {state.explanation}", "yellow") if state.obstacle else Text("yes", "green"),
        )
        for state in states
    ]
    print_table(("TRACE", "NAME", "CALLS", "CAN BE REPLAYED"), rows, ("CALLS",))
    if len(states) != 1:
        say(f"\n{sum(not state.obstacle for state in states):,} of {len(states):,} runs can be replayed.")


def print_calls(calls: list[ListedCall]) -> None:
    for call in calls:
        say(f"Call {call.number}  {one_line(call.model, 60)}  span {call.span_id}", "bold")
        for message in call.messages:
            say(f"  {message.number:>4}  {message.role:<9}  {one_line(message.text, _WIDTH)}")
        if call.obstacle:
            say(f"        Cannot be replayed: {call.obstacle}.", "yellow")
        else:
            say(f"     →  {'answer':<9}  {one_line(call.answer or '(none)', _WIDTH)}", "cyan")


def print_rerun(report: Rerun, status: int | None) -> None:
    if departure := report.departure:
        span = f" (span {departure.span_id})" * bool(departure.span_id)
        say(f"\nFirst departure{span}: {one_line(departure.summary, 400)}", "bold red")
        print_differences("What differed", departure.differences, ("recorded", "now"))
        say()
    else:
        say("\nNo departure: the run went as recorded.", "bold green")
    say(f"Model calls   {report.matched_calls:,} of {report.model_calls:,} made as recorded")
    if report.served_tools:
        say(f"Tool results  {report.served_tools:,} of {report.tool_calls:,} served")
    if report.final_answer is not None:
        likeness = "the recorded final answer" if report.same_final_answer else "not the recorded final answer"
        say(f"Last answer   {likeness}: {one_line(report.final_answer, _WIDTH)}")
    if status:
        say(f"The command exited with status {status}.")
    print_notes(report.notes)


def print_trials(trials: Trials) -> None:
    for call in trials.calls:
        say(f"Call {call.call}  span {call.span_id}", "bold")
        say(f"  recorded           {one_line(call.recorded, _WIDTH)}")
        _print_tallies(call.answers)
    if changed := trials.changed:
        counts = f"{len(changed):,} of {len(trials.calls):,} calls"
        say(f"\nThe action changed in {counts}, first in call {changed[0].call}.", "bold red")
    else:
        say("\nThe model took the recorded action every time.", "bold green")
    print_notes(trials.notes)


def print_ablation(ablation: Ablation) -> None:
    say(f"Call {ablation.call}  span {ablation.span_id}", "bold")
    say(f"  recorded           {one_line(ablation.recorded, _WIDTH)}")
    say("Unchanged", "bold")
    _print_tallies(ablation.control)
    say(f"Without message {ablation.message} ({ablation.role}): {one_line(ablation.left_out, 60)}", "bold")
    _print_tallies(ablation.ablated)
    sentence, style = _VERDICTS[ablation.verdict]
    say("\n" + sentence.format(ablation.explanation), style)
    if edge := ablation.edge:
        say(f"Stored as a counterfactual_verified edge: {edge.type}, {edge.from_span_id} → {edge.to_span_id}.")
    print_notes(ablation.notes)


def _print_tallies(tallies: list[Tally]) -> None:
    for each in tallies[:_MOST_TALLIES]:
        word, style = (
            ("same", "green") if each.identical else ("other text", "") if each.same_action else ("changed", "red")
        )
        say(f"  {each.count:>4} × {word:<10}  {one_line(each.summary, _WIDTH)}", style)
    if rest := tallies[_MOST_TALLIES:]:
        say(f"  {sum(each.count for each in rest):>4} × others", "dim")
