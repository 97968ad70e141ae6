"""Times one decorator against a bare SDK span, in one process: `probe_call.py WHO CHARS [text|rows|uncopied]`.

It also runs in the peers' environment, so it imports toolscope only when that is what it times.
"""

import json
import statistics
import sys
import time

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

# A slow contender gets fewer than 1,000 calls, and at least 200.
MOST_SECONDS = 4


class Discard(SpanExporter):
    def export(self, spans):
        return SpanExportResult.SUCCESS


def discarding(provider):
    provider.add_span_processor(SimpleSpanProcessor(Discard()))
    return provider


def decorator(who):
    """The decorator, and what waits for its background work."""
    if who == "toolscope":
        import toolscope

        toolscope.init(tracer_provider=discarding(TracerProvider()))
        return toolscope.tool(copy="uncopied" not in sys.argv), toolscope.flush
    if who == "logfire":
        import logfire

        processors = [SimpleSpanProcessor(Discard())]
        logfire.configure(
            send_to_logfire=False, console=False, metrics=False, additional_span_processors=processors
        )
        return logfire.instrument(record_return=True), lambda: None
    from openinference.instrumentation import TracerProvider as OpenInferenceProvider

    return discarding(OpenInferenceProvider()).get_tracer("bench").tool, lambda: None


def main(who, chars, as_rows=False):
    rows = [
        {"id": f"O-{n}", "status": "paid", "amount": n * 1.25, "city": "Lyon"} for n in range(chars // 70)
    ]
    text, results = json.dumps(rows), []

    def list_orders(status: str, limit: int):
        return results[limit]

    tracer = discarding(TracerProvider()).get_tracer("bench")

    def bare(status, limit):
        with tracer.start_as_current_span("execute_tool list_orders"):
            return list_orders(status, limit)

    wrap, settle = decorator(who)
    contenders, times, background = (
        {"bare": bare, "wrapped": wrap(list_orders)},
        {"bare": [], "wrapped": []},
        [],
    )
    deadline = time.monotonic() + MOST_SECONDS
    for turn in range(25):
        if turn >= 5 and time.monotonic() > deadline:
            break
        # Each result is new, so that no cache helps.
        marks = [f"{turn}.{n}" for n in range(40)]
        results[:] = [
            [{**rows[0], "id": mark}, *rows] if as_rows else text.replace("O-0", mark, 1) for mark in marks
        ]
        others = time.process_time() - time.thread_time()
        for name, call in contenders.items():
            for limit in range(len(results)):
                start = time.perf_counter()
                call("paid", limit)
                times[name].append(time.perf_counter() - start)
        settle()
        background.append((time.process_time() - time.thread_time() - others) / len(results))
    times["background"] = background
    print(json.dumps({name: statistics.median(values) * 1e6 for name, values in times.items()}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), "text" not in sys.argv and len(sys.argv) > 3)
