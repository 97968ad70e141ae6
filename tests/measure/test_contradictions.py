"""Usage that contradicts itself is read so that it adds up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolscope
from toolscope.measure.usage import read_usage
from toolscope.sources.spans.span import Span
from toolscope.sources.spans.usage import span_usage


def from_reply(model, prompt, cached, output, total):
    counts = {
        "prompt_tokens": prompt,
        "cached_tokens": cached,
        "completion_tokens": output,
        "total_tokens": total,
    }
    return read_usage({"model": model, "usage": counts})


def from_span(model, prompt, cached, output, total):
    counts = {"prompt": prompt, "prompt_details.cache_read": cached, "completion": output, "total": total}
    attributes = {f"llm.token_count.{name}": count for name, count in counts.items() if count is not None}
    return span_usage(Span(trace_id="t", id="s", attributes=attributes), model)


@pytest.mark.parametrize("read", [from_reply, from_span])
@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (("gemini-2.5-pro", 900, 100, 40, 3940), (900, 3040, "thinking")),
        (("any", 12, 8000, 40, None), (8012, 40, "cache")),
        (("any", 900, 100, 40, 1040), (1000, 40, "cache")),
        (("any", 12, 8000, 40, 8552), (8012, 540, "thinking")),
        (("claude-sonnet-4-6", 12, None, 40, 8052), (8012, 40, "input")),
        (("any", 900, 100, 40, 940), (900, 40, None)),
        (("any", 900, 100, 40, 5_000_000), (900, 40, None)),
    ],
)
def test_the_reading_that_adds_up_stands(read, stated, expected):
    usage = read(*stated)
    assert (usage["input_tokens"], usage["output_tokens"], usage.get("mended")) == expected


@given(st.sampled_from([from_reply, from_span]), *[st.integers(1, 90_000)] * 4)
def test_the_parts_always_fit_their_whole(read, prompt, cached, output, thinking):
    total = max(prompt + cached * (prompt < cached), prompt) + output + thinking
    usage = read("any", prompt, cached, output, total)
    assert usage["input_tokens"] + usage["output_tokens"] == total
    assert usage["cache_read_tokens"] <= usage["input_tokens"]


def test_the_report_says_how_it_read_the_usage(report):
    counts = {"prompt_tokens": 2000, "completion_tokens": 200, "total_tokens": 7200}
    toolscope.model_call({"model": "gemini-2.5-pro", "usage": counts})
    found = report()
    assert found["output_tokens"] == 5200
    assert "mended_thinking" in [note["kind"] for note in found["notes"]]
