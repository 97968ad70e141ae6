"""The cost that a replay predicts, against what the same agent really pays under the policy."""

import functools
import json
import random
import re
from pathlib import Path

import pytest
from caching_provider import FRESH, MODEL, READ, Agent, PrefixCache, prose, tokens_of
from scripted_model import Call, ScriptedModel

import toolscope
from toolscope import hooks
from toolscope.analysis.task import analyse
from toolscope.replay.engine import total
from toolscope.replay.policy import Policy
from toolscope.replay.timeline import lay_out
from toolscope.settings import Settings

PAUSES = {14: 900, 27: 1200, 33: 5000}  # seconds before these steps
POLICIES = {
    "mask=10": {"mask": 10},
    "mask=0": {"mask": 0},
    "mask=5,every=15": {"mask": 5, "every": 15},
    "mask=3,over=15000": {"mask": 3, "over": 15_000},
    "compact=15000,summary=800": {"compact": 15_000, "summary": 800},
    "cap=300": {"cap": 300},
    "cache=5m": {"cache": "5m"},
    "cache=1h": {"cache": "1h"},
    "read:cap=200": {"read_cap": 200},
    "list_rows:tsv": {"tsv": True},
    "list_rows:drop=note": {"drop": True},
    "cap=600+mask=8,every=8+compact=10000,summary=500+cache=1h": {
        "cap": 600,
        "mask": 8,
        "every": 8,
        "compact": 10_000,
        "summary": 500,
        "cache": "1h",
    },
}
RECORDED = {
    "cached": {},
    "cached for an hour, requests seen": {"cache": "1h", "visible": True},
    "not cached": {"cache": None},
    "cached in blocks": {"automatic": True},
}


@functools.cache
def recorded(**options):
    agent = Agent(**options).run(pauses=PAUSES)
    return agent, lay_out(analyse(agent.records, Settings()), {})


def assert_predicts(spec, before, after):
    predicted = total(recorded(**before)[1], Policy.parse(spec))
    realised = Agent(**{**before, **after, "visible": False}).run(pauses=PAUSES)
    assert predicted.usd == pytest.approx(realised.usd, rel=0.03)
    assert predicted.input_tokens == pytest.approx(realised.input_tokens, rel=0.03)


@pytest.mark.parametrize("how", RECORDED)
@pytest.mark.parametrize("spec", POLICIES)
def test_the_predicted_cost_is_the_realised_one(spec, how):
    assert_predicts(spec, RECORDED[how], POLICIES[spec])


@pytest.mark.parametrize("spec", ["cap=300", "cache=1h", "read:cap=200"])
def test_a_policy_on_top_of_masking_that_the_agent_does_already(spec):
    assert_predicts(spec, {"mask": 12, "every": 12, "visible": True}, POLICIES[spec])


@pytest.mark.parametrize(
    "options", [*RECORDED.values(), {"mask": 4, "visible": True}, {"mask": 4, "every": 9}]
)
@pytest.mark.parametrize("spec", ["cap=999999", "mask=999", "compact=999999", "mask=1,over=999999"])
def test_a_policy_that_never_acts_gives_the_recorded_bill(spec, options):
    agent, timelines = recorded(**options)
    replayed = total(timelines, Policy.parse(spec))
    assert replayed == total(timelines, Policy())
    assert (replayed.input_tokens, replayed.usd) == (agent.input_tokens, pytest.approx(agent.usd, rel=1e-12))


class CachingModel(ScriptedModel):
    """Serves OpenAI's chat API from a prefix cache, and keeps the bill."""

    def __init__(self, script):
        super().__init__(script)
        self.cache, self.usd = PrefixCache(lifetime=300), 0.0

    def _read(self, api, body, items):
        request = super()._read(api, body, items)
        said = ((it["role"], it["content"] or json.dumps(it["tool_calls"][0]["function"])) for it in items)
        tokens = [token for role, text in said for token in tokens_of(role, text)]
        request.input_tokens, self._cached_tokens = len(tokens), self.cache.read(tokens)
        self.usd += (self._cached_tokens * READ + (len(tokens) - self._cached_tokens) * FRESH) / 1e6
        return request


def run_langchain(variant, middleware):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def read(page: int) -> str:
        """Read a page."""
        chance = random.Random(page)
        return prose(chance, chance.randint(300, 900))

    with CachingModel([*(Call("read", page=page) for page in range(24)), "Done."]) as provider:
        model = ChatOpenAI(model=MODEL, base_url=provider.openai_url, api_key="unused")
        with toolscope.task("t", variant=variant):
            create_agent(model, [read], middleware=middleware).invoke(
                {"messages": [{"role": "user", "content": prose(random.Random(0), 1200)}]},
                {"callbacks": [hooks.langchain()], "recursion_limit": 99},
            )
    return provider.usd


def test_langchains_own_context_editing(cli):
    from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware

    def predicted(spec):
        return json.loads(cli("replay", spec, "--json", "--variant", "plain"))["policies"][0]["input_usd"]

    def realised(trigger):
        edit = ClearToolUsesEdit(trigger=trigger, keep=5)
        return run_langchain(f"from {trigger}", [ContextEditingMiddleware(edits=[edit])])

    assert run_langchain("plain", []) == pytest.approx(predicted("cap=99999"), abs=1e-6)
    assert predicted("mask=5") == pytest.approx(realised(0), rel=0.03)
    # It edits a copy of the history, so once past the trigger it stays past it, and edits before every call.
    late = realised(8000)
    assert predicted("mask=5,after=8000") == pytest.approx(late, rel=0.03)
    assert predicted("mask=5,over=8000") < late * 2 / 3

    # The manual's way to mask in batches.
    manual, names = (Path(__file__).parents[2] / "docs" / "replay.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    batches = ContextEditingMiddleware(edits=[names["ClearInBatches"](keep=5, every=8)])
    assert predicted("mask=5,every=8") == pytest.approx(run_langchain("batches", [batches]), rel=0.03)
