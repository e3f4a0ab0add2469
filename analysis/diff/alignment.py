"""Pairs the steps of two runs, so that an inserted step or reordered parallel calls do not shift the rest."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from ...pipeline.texts import Column
from ..transcript import Spelling, Step

Pair = tuple[Step | None, Step | None]

_WINDOW = 4096
"""Longer runs are aligned this many steps at a time, which keeps time and memory linear."""
_WEIGHTS = (2, 2, 3, 1)
"""What a pair gains for each of the four `_traits` in which its steps agree."""


def align(a: list[Step], b: list[Step], spelling: Spelling) -> list[Pair]:
    """Every step once, in the order of `a`."""
    traits = {step: _traits(step, spelling) for step in a + b}
    partner = _parallel_twins(a, b, traits)
    taken = set(partner.values())
    ours, theirs = [step for step in a if step not in partner], [step for step in b if step not in taken]
    numbers: dict[Hashable, int] = {}

    def coded(steps: list[Step]) -> Column:
        codes = [numbers.setdefault(trait, len(numbers)) for step in steps for trait in traits[step]]
        return np.array(codes, np.int32).reshape(-1, len(_WEIGHTS)).T.copy()

    partner |= {ours[i]: theirs[j] for i, j in _matches(coded(ours), coded(theirs))}
    return _interleaved(a, b, partner)


def _traits(step: Step, spelling: Spelling) -> tuple[Hashable, ...]:
    """Steps can be paired if the first of these agrees, and each further one that agrees makes them a better pair."""
    if step.kind != "model":
        given = spelling.of(step.arguments)
        return (step.kind, step.name), (given, step.failed or False), given, step.turn and _situation(step.turn)
    if not step.answer:
        return "model", (step.stop_reason, step.failed), (step.output_tokens, step.failed), _situation(step)
    return "model", tuple(sorted(call.part.name for call in step.answer.calls)), step.answer.action, _situation(step)


def _situation(model: Step) -> Hashable:
    return model.prompt.fingerprint if model.prompt else (model.agent, model.input_tokens)


def _parallel_twins(a: list[Step], b: list[Step], traits: dict[Step, tuple[Hashable, ...]]) -> dict[Step, Step]:
    """Steps that are alike in all, and like no other, belong together wherever timing has put them."""
    counts = Counter(traits.values())
    theirs = {traits[step]: step for step in b}
    twins = ((step, theirs.get(traits[step])) for step in a if counts[traits[step]] == 2)
    return {step: twin for step, twin in twins if twin and (step.parallel or twin.parallel)}


def _matches(a: Column, b: Column) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    i = j = 0
    while i < a.shape[1] and j < b.shape[1]:
        if (a[:, i] == b[:, j]).all():
            found.append((i, j))
            i, j = i + 1, j + 1
            continue
        matches = _best_matches(a[:, i : i + _WINDOW], b[:, j : j + _WINDOW])
        is_last = i + _WINDOW >= a.shape[1] and j + _WINDOW >= b.shape[1]
        # Towards a window's end, the best match may lie beyond it.
        sure = matches if is_last else [match for match in matches if max(match) < _WINDOW // 2] or matches[:1]
        found += [(i + down, j + across) for down, across in sure]
        i, j = (found[-1][0] + 1, found[-1][1] + 1) if sure else (i + _WINDOW, j + _WINDOW)
    return found


def _best_matches(a: Column, b: Column) -> list[tuple[int, int]]:
    """The heaviest common subsequence, a row of the table at a time. Of equals, the one that pairs soonest."""
    rows, columns = a.shape[1], b.shape[1]
    pairs, skips = np.zeros((2, rows, columns), bool)
    below = np.zeros(columns + 1, np.int32)
    for i in reversed(range(rows)):
        agree = b == a[:, i, None]
        gain = sum(np.int8(weight) * row for weight, row in zip(_WEIGHTS, agree, strict=True)) * agree[0]
        paired = below[1:] + gain
        best = np.maximum.accumulate(np.maximum(paired, below[:-1])[::-1])[::-1]
        pairs[i], skips[i] = agree[0] & (paired == best), below[:-1] == best
        below[:-1] = best
    matches, i, j = [], 0, 0
    while i < rows and j < columns:
        if pairs[i, j]:
            matches.append((i, j))
            i, j = i + 1, j + 1
        elif skips[i, j]:
            i += 1
        else:
            j += 1
    return matches


def _interleaved(a: list[Step], b: list[Step], partner: dict[Step, Step]) -> list[Pair]:
    """A step that only `b` has follows the pair before it, and the steps there that only `a` has."""
    taken, last = set(partner.values()), None
    following: dict[Step | None, list[Pair]] = {}
    for step in b:
        if step in taken:
            last = step
        else:
            following.setdefault(last, []).append((None, step))
    pairs: list[Pair] = []
    last = None
    for step in a:
        if step in partner:
            pairs += following.get(last, ())
            last = partner[step]
        pairs.append((step, partner.get(step)))
    return pairs + following.get(last, [])
