import json

from hypothesis import given
from hypothesis import strategies as st
from scripted_model import _WRITERS, _event

from toolscope.hooks._jobs import ModelJob
from toolscope.hooks._wire import WireReply, WireRequest

COMMON = {"id": "1", "task_id": "t", "named_by": "task", "origin": "hooks.openai", "variant": ""}
WORDS = st.sampled_from(
    [
        "messages",
        "input",
        "tools",
        "role",
        "tool",
        "content",
        "type",
        "tool_use",
        "tool_result",
        "tool_calls",
        "usage",
        "choices",
        "delta",
        "message",
        "response",
        "output",
        "id",
        "model",
        "error",
        "content_block",
    ]
)
JSON = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


@given(api=st.sampled_from(sorted(_WRITERS)), share=st.floats(0, 1) | st.just(1))
def test_a_stream_cut_anywhere_gives_the_true_usage_or_none(api, share):
    body = {"model": "m", "stream_options": {"include_usage": True}}
    _, events = _WRITERS[api]("r1", body, "", [("c1", "look", "{}")], 900, 100, 30)
    stream = "".join(map(_event, events)).encode()
    read = WireReply(stream[: int(len(stream) * share)]).read()
    found = (read["input_tokens"], read["output_tokens"])
    assert found in ((None, None), (900, None), (900, 30))
    if share == 1:
        assert (found, read["response_id"], read["said"][-1][:2]) == ((900, 30), "r1", ("c1", "look"))


@given(sent=JSON, received=JSON, streamed=st.booleans())
def test_any_json_is_still_one_model_call(measurer, sent, received, streamed):
    reply = (b"data: " if streamed else b"") + json.dumps(received).encode()
    job = ModelJob(COMMON, None, {}, WireRequest(json.dumps(sent).encode()), WireReply(reply))
    assert len(list(job.records(measurer))) == 1
