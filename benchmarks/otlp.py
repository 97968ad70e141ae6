"""OTLP batches as an instrumented agent would send them: half model calls, half tool calls with 4 KB results."""

import json
import random
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from workload import TOOLS, rows_json

STEPS = 20
TASKS = 5
SPANS = 2 * STEPS * TASKS


def batch(number):
    """Five tasks of twenty steps, under ids that follow from `number`."""
    chance, request = random.Random(number), ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    resource.resource.attributes.add(key="service.name").value.string_value = "bench"
    spans, now = resource.scope_spans.add().spans, time.time_ns()
    for task in range(TASKS):
        trace, tools = chance.randbytes(16), chance.sample(TOOLS, 4)
        for step in range(2 * STEPS):
            attributes = {"gen_ai.conversation.id": f"batch-{number}-{task}"}
            if step % 2:
                attributes |= {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": chance.choice(tools),
                    "gen_ai.tool.call.id": f"call_{chance.getrandbits(96):024x}",
                    "gen_ai.tool.call.arguments": json.dumps({"customer": chance.randrange(10**6)}),
                    "gen_ai.tool.call.result": rows_json(4096, chance),
                }
            else:
                attributes |= {
                    "gen_ai.operation.name": "chat",
                    "gen_ai.request.model": "gpt-5-mini",
                    "gen_ai.usage.input_tokens": 2000 + 900 * step,
                    "gen_ai.usage.output_tokens": 60,
                }
            span = spans.add(
                trace_id=trace, span_id=chance.randbytes(8), name=attributes["gen_ai.operation.name"]
            )
            span.start_time_unix_nano, span.end_time_unix_nano = now + step * 1000, now + step * 1000 + 500
            for key, value in attributes.items():
                setattr(
                    span.attributes.add(key=key).value,
                    "int_value" if type(value) is int else "string_value",
                    value,
                )
    return request.SerializeToString()
