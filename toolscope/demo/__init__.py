"""A support agent over an order table, with five tool designs as five variants, and a long shift as a sixth."""

from __future__ import annotations

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

import toolscope
from toolscope.demo.agent import run_agent
from toolscope.demo.designs import DESIGNS
from toolscope.demo.shift import run_shift
from toolscope.measure import Measurer


def run_demo(store: str, measurer: Measurer) -> bool:
    """Run each design through the real wrapper, and then the shift. False if the records could not be stored."""
    # With a provider of its own, the demo's spans never reach an endpoint that the environment names.
    provider = TracerProvider(ALWAYS_ON, shutdown_on_exit=False)
    toolscope.init(store=store, endpoint="", tracer_provider=provider)
    for variant, tools in DESIGNS.items():
        run_agent(variant, tools, measurer)
    run_shift(provider.get_tracer("support-desk"), measurer)
    return toolscope.flush()
