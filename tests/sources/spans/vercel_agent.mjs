// Runs an agent against OPENAI_BASE_URL and prints its spans as OTLP/JSON.
// Its arguments are the name of the SDK's integration, and `generate` or `stream`.
import { openai } from "@ai-sdk/openai";
import * as integrations from "@ai-sdk/otel";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [integration, mode] = process.argv.slice(2);
const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
registerTelemetry(new integrations[integration]({ runtimeContext: true }));

const orders = (count) => Array.from({ length: count }, (_, n) => ({ id: `O-${n}`, total: n * 37 }));
const define = (execute, more) => tool({ inputSchema: z.object({}), execute, ...more });
const options = {
  model: openai.chat("gpt-5-mini"),
  prompt: "Where is my order?",
  stopWhen: stepCountIs(10),
  runtimeContext: { "toolscope.task.id": "ticket-1", tenant: "acme" },
  telemetry: { includeRuntimeContext: { "toolscope.task.id": true, tenant: true } },
  tools: {
    rows: define(async () => orders(80)),
    text: define(async () => 'a line with "quotes"\n'.repeat(60)),
    summed: define(async () => orders(90), { toModelOutput: () => ({ type: "text", value: "90 orders" }) }),
    broken: define(async () => {
      throw new Error("no such order");
    }),
  },
};
await (mode === "stream" ? streamText(options).consumeStream() : generateText(options));
await provider.forceFlush();
process.stdout.write(JsonTraceSerializer.serializeRequest(exporter.getFinishedSpans()));
