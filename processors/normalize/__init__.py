"""Reads every framework's dialect into one vocabulary, and splits content into messages."""

from dataclasses import replace

from ...pipeline.batch import Batch
from ...pipeline.components import Context
from ...pipeline.settings import Settings
from .dialect import Dialect, shipped_dialects
from .fields import read_fields
from .fold import fold_families
from .message_lists import RecentLists
from .outcomes import with_outcomes
from .planner import Planner
from .split import split_lists
from .survey import survey


class NormalizeConfig(Settings):
    dialects: tuple[Dialect, ...] = ()
    """Dialects of your own, tried in order before the shipped ones. docs/dialects.md says how to write one."""


class Normalize:
    """Adds the columns of `vocabulary.FIELDS` and marks where content is. No attribute is changed or lost."""

    Config = NormalizeConfig
    before_spool = True

    def __init__(self, config: NormalizeConfig, context: Context) -> None:
        self._planner = Planner([*config.dialects, *shipped_dialects()])
        self._recent_lists = RecentLists()

    def process(self, batch: Batch) -> Batch:
        if not len(batch) or "dialect" in batch.records:
            return batch
        found = survey(batch, self._planner)
        batch = batch.having(**read_fields(batch.texts, found))
        if found.has_content:
            batch = replace(batch, attributes=batch.attributes.having(slot=found.slots(batch.attributes)))
            batch = split_lists(fold_families(batch, self._planner), self._recent_lists)
        return with_outcomes(batch, found)
