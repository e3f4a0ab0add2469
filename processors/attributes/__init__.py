"""The Collector's `attributes` and `resource` processors."""

import msgspec
import numpy as np
from pydantic import Field

from ...pipeline.batch import Batch, Signal
from ...pipeline.components import Context
from ...pipeline.settings import Settings
from ...pipeline.texts import TEXT
from ...pipeline.values import from_json, to_json
from ..placement import is_spooled, own_records
from .actions import Action
from .columns import follow_edit, resource_rows, with_columns
from .editing import edit, touched_rows
from .matching import Match, Selection


class AttributesSettings(Selection[Match]):
    """Edits the attributes of spans, logs and data points. Those of events and links are left alone."""

    actions: list[Action] = Field(min_length=1)
    """Carried out in order."""

    @property
    def signals(self) -> set[Signal]:
        return set(Signal).intersection(*(match.signals for match in (self.include, self.exclude) if match))

    @property
    def conceals(self) -> bool:
        return any(action.conceals for action in self.actions)


class Attributes:
    Config = AttributesSettings

    def __init__(self, config: AttributesSettings, context: Context) -> None:
        self._config = config

    def process(self, batch: Batch) -> Batch:
        selected = own_records(batch) & self._config.selected(batch)
        if not selected.any():
            return batch
        edited, actions = batch, self._config.actions
        for action in actions:
            edited = edit(edited, action, selected)
        if "dialect" not in batch.records:
            return _deduplicated(edited)
        touched = np.logical_or.reduce([rows for action in actions for rows in touched_rows(batch, action)])
        return follow_edit(edited, batch.attributes.take(touched), lambda key: any(a.touches(key) for a in actions))


class ResourceSettings(Settings):
    """Edits resource attributes."""

    attributes: list[Action] = Field(min_length=1)
    """Carried out in order."""

    @property
    def conceals(self) -> bool:
        return any(action.conceals for action in self.attributes)


class Resource:
    Config = ResourceSettings

    def __init__(self, config: ResourceSettings, context: Context) -> None:
        self._actions = config.attributes

    def process(self, batch: Batch) -> Batch:
        own, before = own_records(batch), batch.records
        resource = np.where(own, batch.texts.map(before["resource"], self._edited, TEXT), before["resource"])
        edited = with_columns(batch, resource=resource, service=batch.texts.map(resource, _service_of, TEXT))
        if "dialect" not in batch.records:
            return _deduplicated(edited)
        return follow_edit(edited, resource_rows(batch), lambda _: False)

    def _edited(self, text: str) -> bytes:
        resource = msgspec.json.decode(text)
        attributes = from_json(resource["attributes"])
        for action in self._actions:
            attributes = action.applied(attributes)
        return msgspec.json.encode(resource | {"attributes": to_json(attributes)})


def _deduplicated(batch: Batch) -> Batch:
    """Trace processors count on equal texts having equal ids."""
    return batch.deduplicate() if is_spooled(batch) else batch


def _service_of(resource: str) -> str:
    return str(msgspec.json.decode(resource)["attributes"].get("service.name") or "")
