"""Writes agent runs as spans with the real SDK, at times that the test chooses."""

import json
import random
from contextlib import contextmanager

from google.protobuf.json_format import MessageToDict
from opentelemetry import context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from toolscope.analysis.assemble.ownership import assign_tasks
from toolscope.analysis.tables.rows import TaskRows
from toolscope.analysis.tables.tabulate import tabulate
from toolscope.analysis.task import analyse
from toolscope.sources.spans import SpanReader, spans_from_protobuf

START = 1_800_000_000 * 10**9
OPENING, OUTPUT, FRAMING = 300, 10, 7


def rows(count, seed=0):
    pick = random.Random(seed)
    return json.dumps([{"id": f"R-{seed}-{n}", "amount": pick.randrange(10**5)} for n in range(count)])


class Spans:
    def __init__(self, measurer, **limits):
        self.measurer, self.clock, self._exporter = measurer, START, InMemorySpanExporter()
        resource = Resource({"service.name": "desk"})
        self._provider = TracerProvider(resource=resource, span_limits=SpanLimits(**limits))
        self._provider.add_span_processor(SimpleSpanProcessor(self._exporter))

    def tick(self):
        self.clock += 10**6
        return self.clock

    @contextmanager
    def span(self, name, attributes=None, *, scope="agent", root=False, at=None, **options):
        with self._provider.get_tracer(scope).start_as_current_span(
            name,
            context.Context() if root else None,
            attributes=attributes,
            start_time=at or self.tick(),
            end_on_exit=False,
            **options,
        ) as span:
            yield span
        span.end(self.tick())

    def add(self, name, attributes=None, *, events=(), **options):
        with self.span(name, attributes, **options) as span:
            for event, fields in events:
                span.add_event(event, fields)

    def agent(self, name, conversation=None, **options):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        attributes["gen_ai.usage.input_tokens"] = 999_999
        if conversation:
            attributes["gen_ai.conversation.id"] = conversation
        return self.span(f"invoke_agent {name}", attributes, **options)

    @property
    def request(self):
        return encode_spans(self._exporter.get_finished_spans())

    def write(self, path):
        path.write_text(json.dumps(MessageToDict(self.request)) + "\n")
        return path

    def records(self):
        reader = SpanReader(self.measurer)
        return [record for span in spans_from_protobuf(self.request) for record in reader.read(span)]

    def rows(self):
        found = TaskRows()
        for key, records in assign_tasks(self.records()).items():
            task = tabulate(key, analyse(records, self.measurer.settings))
            for table in ("tasks", "model_calls", "tool_calls", "loops"):
                getattr(found, table).extend(getattr(task, table))
        return found


def chat(tokens, more=None):
    usage = {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": OUTPUT}
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5-mini", **usage, **(more or {})}


def tool(name, call_id=None, result=None):
    given = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id, "gen_ai.tool.call.result": result}
    return {"gen_ai.operation.name": "execute_tool", **{key: value for key, value in given.items() if value}}


class Transcript:
    """One context in the GenAI conventions. It keeps the true input and carried tokens."""

    def __init__(self, spans, *, visible=True):
        self._spans, self._visible = spans, visible
        self.held, self.carried, self.input_tokens, self._turns = [], {}, 0, 0

    def request(self, *asks):
        """The attributes of the next model call, which asks for these (call id, tool) pairs."""
        count = self._spans.measurer.count
        tokens = OPENING + OUTPUT * self._turns + sum(count(text) + FRAMING for *_, text in self.held)
        self._turns, self.input_tokens = self._turns + 1, self.input_tokens + tokens
        parts = [{"type": "text", "content": "Where is my order?"}]
        for call_id, name, text in self.held:
            self.carried[text] = self.carried.get(text, 0) + count(text)
            parts.append({"type": "tool_call", "id": call_id, "name": name, "arguments": {}})
            parts.append({"type": "tool_call_response", "id": call_id, "response": text})
        asked = [{"type": "tool_call", "id": call_id, "name": name} for call_id, name in asks]
        content = {
            "gen_ai.input.messages": json.dumps([{"role": "user", "parts": parts}]),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": asked}]),
        }
        return chat(tokens, content if self._visible else None)

    def ask(self, *asks, **options):
        self._spans.add("chat", self.request(*asks), **options)

    def answer(self, call_id, name, text, **options):
        self._spans.add("execute_tool", tool(name, call_id, text), **options)
        self.held.append((call_id, name, text))

    def step(self, call_id, name, text, **options):
        self.ask((call_id, name), **options)
        self.answer(call_id, name, text, **options)
