"""Apart from `vocabulary`, so that a command that only asks the daemon does not import numpy for it."""

CONTEXT_SOURCES = ("system", "user", "history", "tools", "tool_results", "retrieval", "memory")
"""Where a model call's input tokens come from. `calls` has a column `context_NAME` for each."""
