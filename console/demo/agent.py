"""A small support agent, traced with the OpenTelemetry SDK as any agent can be. Its clock is simulated."""

import contextlib
import json
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, Tracer

from .shop import TOOLS, Message, Shop

MS = 10**6
_INSTRUCTIONS = "You help the customers of an online shop. Look an order up before you act on it."
_EXAMPLE = " Example: a customer reports a damaged item, so you find the order, refund its payment and apologise."
PROMPTS = {"1": _INSTRUCTIONS + _EXAMPLE * 6, "2": _INSTRUCTIONS + _EXAMPLE * 30}
MODELS = {"refunds": ("anthropic", "claude-sonnet-4-5"), "deliveries": ("openai", "gpt-4o-mini")}


@dataclass
class Agent:
    tracer: Tracer
    shop: Shop
    prompt_version: str
    now: int

    def run(self) -> str:
        """Answer the customer, and return the trace id."""
        shop = self.shop
        name = "refunds" if shop.wants_refund else "deliveries"
        who = {
            "gen_ai.agent.name": name,
            "gen_ai.conversation.id": shop.customer.replace("customer", "chat"),
            "user.id": shop.customer,
        }
        with self._span("invoke_agent", name, 5, who) as root:
            messages = [{"role": "user", "parts": [{"type": "text", "content": shop.question}]}]
            while True:
                messages.append(self._ask_model(name, messages))
                if (part := messages[-1]["parts"][0])["type"] != "tool_call":
                    break
                messages.append(self._call_tool(part))
            score = round(shop.rng.uniform(0.1, 0.4) if "could not" in part["content"] else shop.rng.uniform(0.8, 1), 2)
            evaluation = {"gen_ai.evaluation.name": "helpfulness", "gen_ai.evaluation.score.value": score}
            root.add_event("gen_ai.evaluation.result", evaluation, self.now)
        return f"{root.get_span_context().trace_id:032x}"

    def _ask_model(self, agent: str, messages: list[Message]) -> Message:
        provider, model = MODELS[agent]
        prompt, part = PROMPTS[self.prompt_version], self.shop.next_part(messages)
        reply = {"role": "assistant", "parts": [part]}
        attributes = {
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.response.model": model,
            "gen_ai.prompt.name": "support",
            "gen_ai.prompt.version": self.prompt_version,
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": prompt}]),
            "gen_ai.tool.definitions": json.dumps(TOOLS),
            "gen_ai.input.messages": json.dumps(messages),
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.response.finish_reasons": ["tool_call" if part["type"] == "tool_call" else "stop"],
            "gen_ai.usage.input_tokens": len(json.dumps([prompt, TOOLS, messages])) // 4,
            "gen_ai.usage.cache_read.input_tokens": len(prompt) // 4 if len(messages) > 1 else 0,
            "gen_ai.usage.output_tokens": len(json.dumps(part)) // 4,
        }
        with self._span("chat", model, 700, attributes):
            return reply

    def _call_tool(self, call: dict[str, Any]) -> Message:
        attributes = {
            "gen_ai.tool.name": call["name"],
            "gen_ai.tool.call.id": call["id"],
            "gen_ai.tool.call.arguments": json.dumps(call["arguments"]),
        }
        try:
            with self._span("execute_tool", call["name"], 120, attributes) as span:
                result = json.dumps(self.shop.run_tool(call["name"]))
                span.set_attribute("gen_ai.tool.call.result", result)
        except TimeoutError as error:
            result = json.dumps({"error": str(error)})
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call["id"], "response": result}]}

    @contextlib.contextmanager
    def _span(self, operation: str, subject: str, typical_ms: int, attributes: dict[str, Any]) -> Iterator[Span]:
        attributes = {"gen_ai.operation.name": operation, **attributes}
        span = None
        try:
            with self.tracer.start_as_current_span(
                f"{operation} {subject}", attributes=attributes, start_time=self.now, end_on_exit=False
            ) as span:
                self.now += int(self.shop.rng.lognormvariate(0, 0.4) * typical_ms * MS)
                yield span
        finally:
            if span:
                span.end(self.now)
            self.now += MS


def play_a_day(endpoint: str, runs: int = 120) -> str:
    """Send a day of runs, in which the prompt grows longer. Return the id of the last, whose first refund fails."""
    provider = TracerProvider(resource=Resource.create({"service.name": "demo-shop"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    tracer, rng, now = provider.get_tracer("spanmill.demo"), random.Random(7), time.time_ns()
    for number in range(runs - 1):
        shop = Shop(rng, rng.random() < 0.45, rng.choices([0, 1, 3], [80, 14, 6])[0])
        start = now - (runs - number) * (23 * 3_600_000 * MS // runs)
        Agent(tracer, shop, "2" if number > runs * 0.7 else "1", start).run()
    trace_id = Agent(tracer, Shop(rng, wants_refund=True, outages=1), "2", now - 10_000 * MS).run()
    provider.shutdown()
    return trace_id
