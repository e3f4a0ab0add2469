from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..options import ConfigOption, DataDirOption, JsonOption, TraceArgument
from ..site import ask

if TYPE_CHECKING:
    from ...analysis.store import Store


def show(
    trace_id: TraceArgument,
    full: Annotated[bool, typer.Option("--full", help="Print content uncut, and every attribute.")] = False,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Print one run: its span tree with timings, tokens, cost, causal edges and content."""
    from ..output import print_json
    from ..trace_tree import print_trace

    document = ask(config, data_dir, _document, trace_id)
    print_json(document) if json else print_trace(document, full)


def _document(store: "Store", trace_id: str) -> dict[str, Any]:
    """Only the process that owns the store pays for this import."""
    from ...analysis.trace_document import trace_document

    return trace_document(store, trace_id)
