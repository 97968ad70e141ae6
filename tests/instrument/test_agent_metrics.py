"""Metrics on the application's own MeterProvider, which a process can set only once."""

import json

AGENT = """
import json, toolscope
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))
read = toolscope.tool(lambda: '[{"id": 1, "name": "first"}, {"id": 2, "na', name="read")
search = toolscope.tool(lambda query: "Error: the index is closed", name="search")
for task, steps in (("looping", [read] * 4), ("stalled", [lambda n=n: search(f"try {n}") for n in range(10)])):
    with toolscope.task(task):
        for turn, step in enumerate(steps):
            toolscope.model_call(model="gpt-5-mini", input_tokens=500 + 50 * turn, output_tokens=10)
            step()
toolscope.flush()
(scope,) = (one for one in reader.get_metrics_data().resource_metrics[0].scope_metrics if one.scope.name == "toolscope")
print(json.dumps({
    metric.name: {
        point.attributes["gen_ai.tool.name"]: getattr(point, "count", None) or point.value
        for point in metric.data.data_points
    }
    for metric in scope.metrics
}))
"""


def test_results_cuts_loops_and_stalls_are_counted_by_tool(python):
    assert json.loads(python(AGENT).stdout) == {
        "toolscope.tool.result.tokens": {"read": 4, "search": 10},
        "toolscope.truncations": {"read": 4},
        "toolscope.loops": {"read": 1},
        "toolscope.stalls": {"search": 1},
    }
