"""A support agent over an order table, with five tool designs as five variants."""

from __future__ import annotations

from opentelemetry.sdk.trace import TracerProvider

import toolscope
from toolscope.demo.agent import run_agent
from toolscope.demo.designs import DESIGNS
from toolscope.measure import Meter


def run_demo(store: str, meter: Meter) -> bool:
    """Run each design through the real wrapper. False if the records could not be stored."""
    # With a provider of its own, the demo's spans never reach an endpoint that the environment names.
    toolscope.init(store=store, endpoint="", tracer_provider=TracerProvider(shutdown_on_exit=False))
    for variant, tools in DESIGNS.items():
        run_agent(variant, tools, meter)
    return toolscope.flush()
