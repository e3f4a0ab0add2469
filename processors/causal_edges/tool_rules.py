"""What stands between a model's choice of a tool and its result: the offer, validation, approval, injection."""

import numpy as np

from ...pipeline.texts import Column
from ...pipeline.vocabulary import Kind, Slot
from ..conversation import ToolDefinition
from ..conversation.loose_json import parsed
from .comparing import same_tool
from .declared import Statement
from .inquiry import Inquiry
from .ledger import Edge, Evidence, Finding, Severity

_MODIFIED = "modified_and_approved"
_GRANTED = ("approved", _MODIFIED)
_REFUSED = ("rejected", "expired", "cancelled")
_LOOKED_AHEAD = 64


def check_offers(inquiry: Inquiry) -> None:
    """Compares what was chosen with the definitions that the call was sent, or else with the latest discovery."""
    spans = inquiry.spans
    entries = spans.conversations.entries
    entries = entries.take(entries["slot"] == int(Slot.TOOLS))
    entries = entries.take(spans.kind[entries["span"]] == int(Kind.model))
    # A span that lost attributes may have lost definitions.
    entries = entries.take(spans.batch.records["dropped_attributes"][entries["span"]] == 0)
    offers: dict[int, list[ToolDefinition]] = {}
    for row, tools in zip(entries["span"].tolist(), spans.conversations.definitions(entries["text"]), strict=True):
        offers.setdefault(row, []).extend(tools)
    discoveries = inquiry.declared.having("tool.discovery.exposed_tools")
    for row, tools in offers.items():
        for message in inquiry.steps[row].answered if tools and row in inquiry.steps else ():
            for part in message.parts:
                if part.type == "tool_call":
                    _check_offer(inquiry, row, part.name, [tool.name for tool in tools])
    if discoveries:
        rows = np.array([discovery.row for discovery in discoveries])
        for tool, latest in zip(inquiry.tools.tolist(), np.searchsorted(rows, inquiry.tools) - 1, strict=True):
            step = inquiry.steps.get(tool)
            chooser = step.requester.row if step and step.requester else tool
            if latest >= 0 and spans.trace[rows[latest]] == spans.trace[tool] and chooser not in offers:
                offered = discoveries[latest].texts("tool.discovery.exposed_tools")
                _check_offer(inquiry, chooser, spans.text("tool_name", tool), offered)


def _check_offer(inquiry: Inquiry, row: int, chosen: str, offered: list[str]) -> None:
    if chosen and chosen not in offered and not any(same_tool(chosen, name) for name in offered):
        detail = f"the tools on offer were {', '.join(offered) or 'none'}"
        inquiry.ledger.finding(row, Finding.tool_not_exposed, Severity.error, chosen, detail)


def follow_approvals(inquiry: Inquiry) -> None:
    spans, declared, ledger = inquiry.spans, inquiry.declared, inquiry.ledger
    decisions = {s.row: s for s in declared.having("approval.decision", "approval.arguments_modified")}
    rows = sorted({*decisions, *spans.of_kind(Kind.approval).tolist()})
    if not rows:
        return
    call_ids = spans.column("tool_call_id")
    for key in ("gen_ai.tool.call.id", "tool_call.id"):
        call_ids = np.where(call_ids, call_ids, spans.batch.attribute(key))
    for row in rows:
        statement = decisions.get(row) or declared.on(row)
        decision = statement.text("approval.decision")
        tool, basis = _approved_tool(inquiry, row, call_ids)
        name = spans.text("tool_name", row if tool < 0 else tool) or "a tool"
        if decision in _REFUSED:
            ran = tool >= 0 and not spans.failed[tool] and tool != row and tool not in spans.ancestors(row)
            detail = f"the decision was {decision}" + (", and the call ran all the same" if ran else "")
            ledger.finding(row, Finding.approval_refused, Severity.error if ran else Severity.info, name, detail)
        elif tool >= 0 and (decision in _GRANTED or (not decision and _went_ahead(inquiry, row, tool))):
            ledger.edge(row, tool, Edge.approved, Evidence.observed if decision else Evidence.strongly_supported, basis)
        if _modifies(statement):
            detail = f"the approver changed {', '.join(_changed_paths(statement)) or 'its arguments'}"
            ledger.finding(row if tool < 0 else tool, Finding.arguments_changed, Severity.info, name, detail)


def _approved_tool(inquiry: Inquiry, row: int, call_ids: Column) -> tuple[int, str]:
    spans = inquiry.spans
    if spans.kind[inquiry.call_at(row)] == Kind.tool:
        return inquiry.call_at(row), ""
    request = inquiry.declared.on(row).text("approval.request_id")
    around = spans.enclosing(row, Kind.tool)
    for tool in [around] * (around >= 0) + spans.after(row, inquiry.tools, _LOOKED_AHEAD):
        if call_ids[row] and call_ids[row] == call_ids[tool]:
            return tool, "call id"
        if request and request == inquiry.declared.on(tool).text("approval.request_id"):
            return tool, "app.agent.approval.request_id"
    return -1 if call_ids[row] else around, "it is part of the tool call"


def _went_ahead(inquiry: Inquiry, approval: int, tool: int) -> bool:
    """Whether the call, or a step of it, began after the approval."""
    parent = inquiry.spans.parent[approval : approval + _LOOKED_AHEAD]
    return tool > approval or tool in parent[1:]


def _modifies(approval: Statement) -> bool:
    before, after = (approval.text(f"approval.{which}_arguments_hash") for which in ("original", "approved"))
    said = approval.flag("approval.arguments_modified") or approval.text("approval.decision") == _MODIFIED
    return said or bool(before and after and before != after)


def _changed_paths(approval: Statement) -> list[str]:
    """A change may come with its values before and after, which are content."""
    changes = map(parsed, approval.texts("approval.changed_fields"))
    return [str(change.get("path", "a field")) if isinstance(change, dict) else str(change) for change in changes]


def read_declared_results(inquiry: Inquiry) -> None:
    spans, declared, ledger = inquiry.spans, inquiry.declared, inquiry.ledger

    def report(statement: Statement, kind: Finding, severity: Severity, detail: str) -> None:
        row = inquiry.call_at(statement.row)
        ledger.finding(row, kind, severity, spans.text("tool_name", row), detail)

    key = "tool_result.injected_into_model_span_id"
    for statement in declared.having(key):
        if (model := inquiry.span_named(statement.text(key), statement.row)) is not None:
            ends = inquiry.call_at(statement.row), inquiry.call_at(model)
            ledger.edge(*ends, Edge.result_injected, Evidence.observed, "app.agent." + key)
    for key in ("tool_result.truncated_before_injection", "tool.result.truncated"):
        for statement in declared.having(key):
            if statement.flag(key):
                report(statement, Finding.result_truncated, Severity.warning, f"app.agent.{key} is set")
    key = "tool_result.injected_token_count"
    for statement in declared.having(key):
        if statement.number(key) == 0:
            report(statement, Finding.result_not_injected, Severity.warning, f"app.agent.{key} is 0")
    keys = "tool.validation.coerced_fields", "tool.validation.defaulted_fields"
    for statement in declared.having(*keys):
        if fields := [field for key in keys for field in statement.texts(key)]:
            report(statement, Finding.arguments_changed, Severity.info, f"validation changed {', '.join(fields)}")
