"""A trace document as a tree for the terminal."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from .output import as_text, console, count, duration, money, one_line, plural, printable, when

Row = dict[str, Any]
_CUT_AT = 400
_DEEPEST_INDENT = 20
_COUNTED = (("span", "span_count"), ("model call", "model_calls"), ("tool call", "tool_calls"))
_WHO = (("service", "service"), ("agent", "agent_name"), ("session", "session_id"), ("user", "user_id"))


def print_trace(trace: Row, full: bool = False) -> None:
    out = console()
    lines = _Tree(trace, full).lines()
    if sys.stdout.isatty():
        for indent, line in lines:
            for part in line.wrap(out, max(40, out.width - len(indent))):
                out.print(Text.assemble((indent, "dim"), part), soft_wrap=True)
                indent = indent.replace("├─", "│ ").replace("└─", "  ")
    else:
        sys.stdout.writelines(f"{indent}{part}\n" for indent, line in lines for part in line.plain.split("\n"))


class _Tree:
    def __init__(self, trace: Row, full: bool) -> None:
        self.trace, self.full = trace, full
        self.calls = {call["span_id"]: call for call in trace["calls"]}
        self.numbers = {span["span_id"]: number for number, span in enumerate(trace["spans"], 1)}
        self.about: dict[str, dict[str | None, list[Row]]] = {
            name: defaultdict(list) for name in ("edges", "findings", "logs")
        }
        for name, *keys in (("edges", "to_span_id", "from_span_id"), ("findings", "span_id"), ("logs", "span_id")):
            for row in trace[name]:
                self.about[name][next((row[key] for key in keys if row[key] in self.numbers), None)].append(row)
        self.said: set[tuple[str, str]] = set()

    def lines(self) -> Iterator[tuple[str, Text]]:
        yield from (("", line) for line in self.heading())
        spans = self.trace["spans"]
        guides: list[str] = []
        for span, is_last in zip(spans, _last_siblings(spans), strict=True):
            depth = span["depth"]
            guides[depth:] = ["   " if is_last else "│  "] if depth else [""]
            above = "".join(guides[:-1][-_DEEPEST_INDENT:])
            yield above + ("" if not depth else "└─ " if is_last else "├─ "), self.title(span)
            has_children = (number := self.numbers[span["span_id"]]) < len(spans) and spans[number]["depth"] > depth
            yield from ((above + guides[-1] + ("│  " if has_children else "   "), line) for line in self.details(span))
        yield from (("", line) for line in self.annotations(None))

    def heading(self) -> Iterator[Text]:
        trace = self.trace
        yield Text.assemble((f"Trace {trace['trace_id']}", "bold"), ("  has an error" * trace["has_error"], "red"))
        who = [f"{name} {trace[key]}" for name, key in _WHO if trace[key]]
        yield Text(printable(" · ".join([f"{when(trace['start_time'])} UTC", duration(trace["duration_ms"]), *who])))
        counts = [plural(trace[key], noun) for noun, key in _COUNTED]
        unpriced = trace["calls_without_cost"]
        cost = money(trace["cost_usd"]) + f" (no price or usage for {plural(unpriced, 'call')})" * bool(unpriced)
        yield Text(" · ".join([*counts, _tokens(trace), cost]))
        if not trace["kept"]:
            yield Text(f"Sampled out ({trace['keep_reason']}): the totals are exact, and its spans were not stored.")
        elif trace["incomplete"] or not trace["spans"]:
            yield Text(
                "Part of this trace is missing: it was sampled out, has expired, or could not be processed.", "yellow"
            )
        yield Text()

    def title(self, span: Row) -> Text:
        facts = [duration(span["duration_ms"])]
        if (call := self.calls.get(span["span_id"])) and call["kind"] != "tool":
            facts += [_tokens(call), money(call["cost_usd"])]
        elif "input_tokens" in span:
            facts.append("usage counted elsewhere")
        return Text.assemble(
            (f"#{self.numbers[span['span_id']]} ", "dim"),
            (one_line(span["name"], 200), "bold"),
            (f" [{span['kind']}]" * (span["kind"] != "other"), "cyan"),
            f"  {' · '.join(facts)}",
            ("  FAILED" * span["failed"], "bold red"),
        )

    def details(self, span: Row) -> Iterator[Text]:
        if span["failed"]:
            raised = (event["attributes"].get("exception.message") for event in span["events"])
            if cause := span["status_message"] or next(filter(None, raised), None) or span.get("error_type"):
                yield self.labelled("error", cause, "red")
        yield from self.annotations(span["span_id"])
        # Each call resends the conversation, so only what has not been shown yet is.
        for label, text in _content(span["content"]):
            if label in ("arguments", "result") or (label, text) not in self.said:
                yield self.labelled(label, text)
            self.said.add(("tool" if label == "result" else label, text))
        if self.full:
            yield self.labelled("span_id", span["span_id"])
            for holder in (span, *span["events"], *span["links"]):
                prefix = "" if holder is span else f"{holder.get('name', 'link')} "
                yield from (self.labelled(prefix + key, value) for key, value in holder["attributes"].items())

    def annotations(self, span_id: str | None) -> Iterator[Text]:
        for edge in self.about["edges"][span_id]:
            arrow, end = ("←", "from") if edge["to_span_id"] in self.numbers else ("→", "to")
            number = self.numbers.get(edge[f"{end}_span_id"])
            other = f"#{number}" if number else f"trace {edge[f'{end}_trace_id']} {edge[f'{end}_span_id']}".strip()
            detail = f": {one_line(edge['detail'], 120)}" * bool(edge["detail"])
            yield Text.assemble(
                (f"{arrow} {edge['type']} {end} {other}", "magenta"), (f" ({edge['evidence']}{detail})", "dim")
            )
        for finding in self.about["findings"][span_id]:
            yield self.labelled(f"! {finding['type']}", finding["detail"], "yellow")
        for record in self.about["logs"][span_id]:
            if self.full or isinstance(record["body"], str):
                yield self.labelled(
                    f"log {record['name'] or record['severity_text']}".strip(), record["body"] or record["attributes"]
                )

    def labelled(self, label: str, value: Any, style: str = "") -> Text:
        text = as_text(value)
        return Text.assemble(
            (f"{printable(label)}: ", style or "dim"),
            (printable(text) if self.full else one_line(text, _CUT_AT), style),
        )


def _content(content: Row) -> Iterator[tuple[str, str]]:
    for message in (*content.get("system", ()), *content.get("input", ()), *content.get("output", ())):
        for part in message["parts"]:
            if part["type"] == "tool_call":
                yield message["role"], f"calls {part.get('name', '')}({as_text(part.get('arguments', ''))})"
            elif text := part.get("content") or part.get("response"):
                yield "tool" if "response" in part else message["role"], text
    yield from ((label, as_text(content[label])) for label in ("arguments", "result") if label in content)
    yield from (("document", document["content"]) for document in content.get("documents", ()))


def _tokens(row: Row) -> str:
    cached = f" ({count(row['cache_read_tokens'])} cached)" if row["cache_read_tokens"] else ""
    return f"{count(row['input_tokens'])} in{cached}, {count(row['output_tokens'])} out"


def _last_siblings(spans: list[Row]) -> list[bool]:
    last = {(span["depth"], span["parent_span_id"]): span["span_id"] for span in spans}
    return [last[span["depth"], span["parent_span_id"]] == span["span_id"] for span in spans]
