"""Derives the `edges` and `findings` of kept traces, and measures them."""

from pydantic import Field

from ...pipeline.batch import Batch
from ...pipeline.components import Context
from ...pipeline.settings import Settings
from ..conversation.conversations import forget_content
from .agents import REJECTED, join_agents
from .continuity import check_continuity
from .exchanges import follow_exchanges
from .inquiry import Inquiry
from .knowledge import follow_knowledge
from .ledger import Edge, Evidence
from .links import follow_links, join_mcp_ends
from .measures import measure
from .model_rules import check_contexts, check_stops, check_versions
from .retries import join_attempts
from .tool_rules import check_offers, follow_approvals, read_declared_results


class CausalEdges:
    class Config(Settings):
        loop_length: int = Field(default=3, ge=2)
        """How many calls of a tool with the same arguments and the same outcome make a `loop`."""
        dominant_share: float = Field(default=0.6, gt=0, le=1)
        """The share of a model call's input from which one source counts as `context_dominated`."""
        dominant_min_tokens: int = Field(default=16_000, ge=1)
        """An input with fewer tokens than this is never `context_dominated`."""

    def __init__(self, config: Config, context: Context) -> None:
        self._config = config

    def process_traces(self, batch: Batch) -> Batch:
        batch = derive_causes(batch, self._config)
        forget_content(batch)  # No later step reads it, and it is as large as the texts themselves.
        return batch


def derive_causes(batch: Batch, config: CausalEdges.Config) -> Batch:
    """Of two findings of one type about one thing the first stays, so the more telling rule goes first."""
    inquiry = Inquiry(batch)
    follow_links(inquiry)
    join_mcp_ends(inquiry)
    follow_approvals(inquiry)
    follow_exchanges(inquiry, config.loop_length)
    read_declared_results(inquiry)
    check_offers(inquiry)
    join_attempts(inquiry)
    join_agents(inquiry)
    follow_knowledge(inquiry)
    check_continuity(inquiry)
    check_stops(inquiry)
    check_contexts(inquiry, config.dominant_share, config.dominant_min_tokens)
    check_versions(inquiry)
    rejected = inquiry.ledger.causes(Edge.merged_into, Evidence.observed, REJECTED)
    traces = batch.traces.having(**measure(inquiry.spans, inquiry.declared, rejected))
    return batch.deriving(traces=traces, edges=inquiry.ledger.edges(), findings=inquiry.ledger.findings())
