"""Carries out the plans: the columns of the vocabulary, from the grid."""

import math
from functools import cache
from itertools import repeat

import numpy as np
import pyarrow as pa

from ...pipeline.table import examples, factorize, mix, unknown
from ...pipeline.texts import TEXT, Column, Texts, numpy
from ...pipeline.vocabulary import FIELDS, NUMBER
from .dialect import READ_FIELDS
from .planner import Plan
from .sources import Document
from .spellings import provider_name, step_type, stop_reason, unwrapped
from .survey import Survey
from .usage import settle_usage

_NUMBER_FIELDS = [name for name in READ_FIELDS if name not in FIELDS or FIELDS[name].dtype == NUMBER]
_RESPELLED = {
    "provider": provider_name,
    "provider_stop_reason": unwrapped,
    "stop_reason": stop_reason,
    "step_type": step_type,
}
_LARGEST_NUMBER = 2**32 - 1


def read_fields(texts: Texts, survey: Survey) -> dict[str, Column]:
    """Every column but `failed`."""
    count, plans = len(survey.grid), survey.plans
    names = sorted({name for plan in plans for name in (*plan.copied, *plan.searches)})
    found = dict(zip(names, _copy(survey, names), strict=True))
    _search(texts, survey, found)
    if "provider_stop_reason" in found:
        declared = found.get("stop_reason", 0)
        found["stop_reason"] = np.where(declared, declared, found["provider_stop_reason"]).astype(TEXT)
    _respell(texts, found)
    numbers = [name for name in _NUMBER_FIELDS if name in found]
    if numbers:
        parsed = _parse_numbers(texts, np.concatenate([found[name] for name in numbers]))
        found.update(zip(numbers, parsed.reshape(-1, count), strict=True))
    no_text, no_number = unknown(count, TEXT), unknown(count, NUMBER)
    columns = {name: no_number if name in _NUMBER_FIELDS else no_text for name in READ_FIELDS} | found
    columns["kind"] = survey.spread([plan.kind for plan in plans], np.uint8)
    columns["dialect"] = survey.spread(texts.add([plan.dialect for plan in plans]), TEXT)
    if "first_token_seconds" in found:
        milliseconds = columns["first_token_ms"]
        columns["first_token_ms"] = np.where(np.isnan(milliseconds), found["first_token_seconds"] * 1000, milliseconds)
    columns |= settle_usage(columns)
    return {name: column for name, column in columns.items() if name in FIELDS}


def _copy(survey: Survey, names: list[str]) -> Column:
    """A row per field: the text ids of the values that it takes whole."""
    columns, grid = survey.columns, survey.grid
    by_plan = np.array([[columns[plan.copied.get(name, "")] for plan in survey.plans] for name in names], np.int64)
    cells = by_plan.reshape(len(names), len(survey.plans)).take(survey.plan_of_record, axis=1)
    cells += np.arange(0, grid.size, len(columns))
    return grid.take(cells)


def _search(texts: Texts, survey: Survey, found: dict[str, Column]) -> None:
    """Write into `found` what is inside values. Records that would be searched alike are searched once."""
    searched = [plan.searched for plan in survey.plans]
    width = max(map(len, searched))
    if not width:
        return
    by_plan = np.array([[survey.columns[term] for term in terms] + [0] * (width - len(terms)) for terms in searched])
    cells = by_plan.T.take(survey.plan_of_record, axis=1) + np.arange(0, survey.grid.size, len(survey.columns))
    ids = survey.grid.take(cells)
    distinct, group_of_record = factorize(mix(survey.plan_of_record, *ids))
    example = examples(group_of_record, len(distinct))
    document = cache(lambda text_id: Document(texts[text_id]))
    results = [
        _search_record(survey.plans[plan], dict(zip(searched[plan], map(document, row), strict=False)))
        for plan, row in zip(survey.plan_of_record[example].tolist(), ids.T[example].tolist(), strict=True)
    ]
    values = list(dict.fromkeys(value for result in results for value in result.values()))
    id_of = dict(zip(values, texts.add(values).tolist(), strict=True)) | {None: 0}
    for name in {name for result in results for name in result}:
        inside = np.fromiter(map(id_of.get, map(dict.get, results, repeat(name))), TEXT).take(group_of_record)
        found[name] = np.where(inside, inside, found[name])


def _search_record(plan: Plan, documents: dict[str, Document]) -> dict[str, str]:
    result = {}
    for name, sources in plan.searches.items():
        for source in sources:
            value = source.read and source.read(documents[source.key], name)
            if type(value) in (str, int, float) and value != "":
                result[name] = str(value)
                break
    return result


def _respell(texts: Texts, found: dict[str, Column]) -> None:
    names = [name for name in _RESPELLED if name in found]
    if not names:
        return
    cells, places = factorize(np.concatenate([found[name] + np.int64(n << 32) for n, name in enumerate(names)]))
    pairs = zip(texts.strings_of(cells.astype(TEXT)), (cells >> 32).tolist(), strict=True)
    ids = texts.add([text and _RESPELLED[names[n]](text) for text, n in pairs])
    found.update(zip(names, ids.take(places).reshape(len(names), -1), strict=True))


def _parse_numbers(texts: Texts, ids: Column) -> Column:
    """NaN for whatever is not a believable count or duration."""
    distinct = texts.distinct(ids)
    distinct = distinct[distinct != 0]
    try:
        numbers = numpy(texts.take(distinct).view(pa.large_string()).cast(pa.float64()))
    except pa.ArrowInvalid:
        numbers = np.array([_parse_number(text) for text in texts.take(distinct).view(pa.large_string())])
    by_id = np.empty(len(texts), NUMBER)
    by_id[0] = np.nan
    by_id[distinct] = np.where((numbers >= 0) & (numbers <= _LARGEST_NUMBER), numbers, np.nan)
    return by_id.take(ids)


def _parse_number(text: pa.Scalar) -> float:
    # Not `float`, which accepts more: a value must read the same whether or not a bad one is in its batch.
    try:
        return text.cast(pa.float64()).as_py()
    except pa.ArrowInvalid:
        return math.nan
