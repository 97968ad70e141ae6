"""tau2-bench results. Each simulation is a task."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolscope.lookup import lookup
from toolscope.measure.usage import read_usage
from toolscope.records import Record
from toolscope.sources.log_values import with_plain_role
from toolscope.sources.messages import MessageText, parts_of
from toolscope.sources.outcomes import outcome_of
from toolscope.sources.source import Source
from toolscope.sources.transcript import Transcript
from toolscope.times import nanoseconds

NAME = "tau2-bench results"


def recognises(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("simulations"), list)


def read(values: Iterator[Any], source: Source) -> Iterator[Record]:
    for results in values:
        if not recognises(results):
            source.skip_malformed()
            continue
        model = str(lookup(results, "info.agent_info.llm") or "")
        for number, simulation in enumerate(results["simulations"], 1):
            if lookup(simulation, "id") is None or not isinstance(lookup(simulation, "messages"), list):
                source.skipped.append(f"simulation {number}: it has no id or no messages")
                continue
            at = nanoseconds(simulation.get("start_time"))
            transcript = Transcript(source, str(simulation["id"]), service="tau2-bench", at=at)
            for position, message in enumerate(simulation["messages"], 1):
                with source.part(f"simulation {number}, message {position}"):
                    _add(transcript, with_plain_role(message), model, greets=position == 1)
            yield from transcript.finish(
                outcome_of(lookup(simulation, "reward_info.reward"), source),
                step_limit=simulation.get("termination_reason") == "max_steps",
            )


def _add(transcript: Transcript, message: dict[str, Any], model: str, *, greets: bool) -> None:
    role, at = message.get("role"), nanoseconds(message.get("timestamp"))
    if role == "assistant":
        if greets and not message.get("usage") and not message.get("tool_calls"):
            return  # a fixed line, not the model's
        # The provider's own report, where it was kept, also has the cache.
        usage = read_usage(lookup(message, "raw_data.usage") or message.get("usage"))
        transcript.model_call({**usage, "model": model}, at, usd=message.get("cost"))
    for member in message.get("tool_messages") or [message]:
        # The simulated user has tools of its own, which the agent never sees.
        if member.get("requestor") != "user":
            for part in parts_of(member):
                if role != "user" or isinstance(part, MessageText):
                    transcript.add(part, at)
