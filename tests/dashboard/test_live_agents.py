"""A real LangChain agent, traced by OpenInference, against a scripted model, watched in the browser while it runs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from playwright.sync_api import expect
from scripted_model import Call
from using import box, card, choose, parameters, settle

import toolscope

pytestmark = pytest.mark.outside


@pytest.fixture
def provider(page, server):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    provider = TracerProvider(shutdown_on_exit=False)
    toolscope.init(tracer_provider=provider, store=server.store.location)
    LangChainInstrumentor().instrument(tracer_provider=provider)
    yield provider
    LangChainInstrumentor().uninstrument()


def ask(question, *tools):
    from langchain.agents import create_agent

    return create_agent("openai:gpt-4.1", tools).invoke({"messages": [question]})["messages"][-1].text


def look_up(word: str) -> str:
    """Look a word up."""
    return f"{word} " * 300


def test_an_opened_sub_agent_stays_open_when_it_ends_and_another_starts(page, visit, provider, scripted):
    reached, go_on = threading.Semaphore(0), threading.Semaphore(0)

    def pause() -> str:
        """Wait for the reader."""
        toolscope.flush()
        reached.release()
        assert go_on.acquire(timeout=120)
        return "go on"

    def ask_helper(question: str) -> str:
        """Ask a helper."""
        return ask(question, look_up, pause)

    def work():
        with toolscope.task("live"):
            ask("Go.", look_up, ask_helper)
        toolscope.flush()

    first = [Call("ask_helper", question="One?"), Call("look_up", word="a"), Call("pause"), "One."]
    second = [Call("ask_helper", question="Two?"), *(Call("look_up", word=word) for word in "bcde")]
    scripted([Call("look_up", word="z"), *first, *second, Call("pause"), "Two.", "Done."])
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            assert reached.acquire(timeout=120)
            visit("tasks", task="live")
            choose(page, "Context", "sub-agent")
            expect(card(page, "Tool calls")).to_have_text("1")
            settle(page)
            link = page.url

            go_on.release()
            assert reached.acquire(timeout=120)
            expect(box(page, "Context")).not_to_have_value("sub-agent")
            expect(card(page, "Tool calls")).to_have_text("2")
            page.goto(link)  # by now, "sub-agent" names the second
            expect(card(page, "Tool calls")).to_have_text("2")
            choose(page, "Context", "sub-agent")
            expect(card(page, "Tool calls")).to_have_text("4")
        finally:
            go_on.release(2)
        running.result()
    expect(card(page, "Tool calls")).to_have_text("5")
    assert parameters(page)["context"] != "sub-agent"
    expect(page.get_by_text("has no context")).to_have_count(0)


@pytest.fixture
def viewer():
    """A trace viewer that takes OTLP, and shows a span's name at /TRACE/SPAN."""
    names = {}

    class Viewer(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            for scope in (scope for resource in sent.resource_spans for scope in resource.scope_spans):
                names.update(
                    (f"/{span.trace_id.hex()}/{span.span_id.hex()}", span.name) for span in scope.spans
                )
            self.reply("")

        def do_GET(self):
            self.reply(f"{names.get(urlsplit(self.path).path)}, referred by {self.headers['Referer']}")

        def reply(self, text):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Viewer) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}"
        listening.shutdown()


def test_a_calls_link_opens_its_own_span_in_the_trace_viewer(page, visit, server, provider, scripted, viewer):
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{viewer}/v1/traces")))
    scripted([Call("look_up", word="a"), "Done."])
    with toolscope.task("traced"):
        ask("Go.", look_up)
    toolscope.flush()
    settings = server.folder / "toolscope.toml"
    settings.write_text(f'trace_url = "{viewer}/{{trace_id}}/{{span_id}}"')
    try:
        visit("tasks", task="traced")
        settle(page)
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Open the trace").click()
        with opened.value as trace:
            expect(trace.locator("body")).to_have_text("look_up, referred by None")
    finally:
        settings.unlink()
