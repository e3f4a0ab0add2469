"""Finds retrieved chunks and recalled memories in the input of later model calls."""

import json
from collections import deque
from typing import NamedTuple

import numpy as np

from ...pipeline.table import factorize, run_starts
from ...pipeline.texts import Column
from ...pipeline.vocabulary import Slot
from .conversations import Conversations, is_sent
from .message import Document

_SHORTEST, _COMPARED = 12, 200
_RECENT_DOCUMENTS = 256
"""How many of a trace's latest documents are looked for in a message. It keeps the cost linear."""


class Passage(NamedTuple):
    source: int
    """The row of the span that fetched the document."""
    document: Document
    model: int
    """The row of the first model call that was sent the text."""
    text: int
    """The id of the text that holds the document."""


def find_passages(conversations: Conversations, models: Column) -> list[Passage]:
    """Each distinct message that these model calls were sent is searched once in each trace."""
    entries, trace = conversations.entries, conversations.batch.records["trace"]
    sources = entries["span"][entries["slot"] == int(Slot.DOCUMENTS)]
    if not len(sources):
        return []
    sources = sources[run_starts(sources)]
    searched = np.zeros(len(trace), bool)
    searched[models] = np.bincount(trace[sources], minlength=len(conversations.batch.traces))[trace[models]]
    sent = entries.take(searched[entries["span"]] & is_sent(entries))
    sent = sent.take(run_starts(np.maximum.accumulate(factorize(trace[sent["span"]] << 32 | sent["text"])[1])))
    coming, passages = deque(sources.tolist()), []
    recent: deque[tuple[int, Document, set[str]]] = deque(maxlen=_RECENT_DOCUMENTS)
    for model, text_id, messages in zip(
        sent["span"].tolist(), sent["text"].tolist(), conversations.messages(sent), strict=True
    ):
        while coming and coming[0] < model:
            source = coming.popleft()
            recent += [(source, found, _spellings(found)) for found in conversations.documents_of(source)]
        while recent and trace[recent[0][0]] != trace[model]:
            recent.popleft()
        text = "\n".join(part.content or part.response for message in messages for part in message.parts)
        passages += [
            Passage(source, document, model, text_id)
            for source, document, spellings in recent
            if any(spelling in text for spelling in spellings)
        ]
    return passages


def _spellings(document: Document) -> set[str]:
    """Its beginning, as it is and as it would stand in JSON."""
    start = document.content.strip()[:_COMPARED]
    if len(start) < _SHORTEST:
        return set()
    return {start, json.dumps(start)[1:-1], json.dumps(start, ensure_ascii=False)[1:-1]}
