"""Reading only the new messages of a request gives what reading all of it does."""

import itertools
import json
import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from made_spans import Spans, chat, rows
from msgspec.structs import replace

from toolscope.server.shared_memory import SharedMemory, allocate
from toolscope.sources.exchange import in_brief
from toolscope.sources.spans import Span, SpanReader, history


def message(role, **part):
    return {"role": role, "parts": [part]}


def asks(call_id):
    return message("assistant", type="tool_call", id=call_id, name=f"tool_{call_id}", arguments={"n": 1})


def answer(call_id, text):
    return message("tool", type="tool_call_response", id=call_id, response=text)


def says(role, text):
    return message(role, type="text", content=text)


def span(messages):
    return Span(trace_id="a", id="b", attributes=chat(100, {"gen_ai.input.messages": messages}))


def structured(messages):
    """The same request as the SDK's structured attribute, which is read as flattened messages are."""
    return span(json.loads(messages))


def workers(measurer, count=2):
    """The readers of a server's workers, in turn."""
    buffers = allocate(count, 2**16, 2**12)
    return itertools.cycle([SpanReader(measurer, None, SharedMemory(buffers, n)) for n in range(count)])


ids = st.sampled_from(["a", "b", ""])
texts = st.sampled_from(["yes", "é😀", '}, {"role": "assistant"', "", "[REDACTED]"])
messages = st.one_of(
    ids.map(asks),
    st.builds(answer, ids, texts | st.just([{"n": 1}, says("assistant", "nested")])),
    st.builds(says, st.sampled_from(["user", "assistant"]), texts),
    st.just(message("assistant", type="compaction")),
)
steps = st.lists(messages, max_size=3) | st.builds(
    lambda key, text: [asks(key), answer(key, text)], ids, texts
)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("form", [span, structured])
@example(
    [[asks("")], [asks("a"), answer("a", "yes")], [asks(""), answer("", "yes")], [answer("", "no")]],
    (",", ":"),
)
@given(st.lists(steps, max_size=8), st.sampled_from([(",", ":"), (", ", ": ")]))
def test_a_reader_that_saw_earlier_requests_agrees_with_a_new_one(measurer, shared, form, added, separators):
    readers = workers(measurer) if shared else itertools.repeat(SpanReader(measurer))
    so_far, described = [says("user", "Go.")], set()
    for more, reader in zip(added, readers, strict=False):
        so_far += more
        request = form(json.dumps(so_far, separators=separators, ensure_ascii=False))
        (warm,), (new,) = reader.read(request), SpanReader(measurer).read(request)
        assert replace(warm, held=None) == replace(new, held=None)
        for held, whole in zip(warm.held or (), new.held or (), strict=True):
            assert held == whole or (held == in_brief(whole) and whole in described)
            described.add(held)


def test_another_task_that_goes_on_with_a_transcript_gets_its_results_in_full(measurer):
    reader, so_far = SpanReader(measurer), [says("user", "Go."), asks("a"), answer("a", rows(50))]

    def has_shape(task_id):
        so_far.extend([says("assistant", "Done."), says("user", "More.")])
        attributes = chat(100, {"gen_ai.input.messages": json.dumps(so_far), "toolscope.task.id": task_id})
        return (
            reader.read(Span(trace_id="a", id="b", attributes=attributes))[0].held[0].size.shape is not None
        )

    assert [has_shape(name) for name in ("first", "first", "second")] == [True, False, True]


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("count", [1, 8])
def test_each_message_is_parsed_once_by_any_number_of_workers(measurer, monkeypatch, stride, count):
    lengths, parsed = [], history.parsed
    monkeypatch.setattr(history, "parsed", lambda text: lengths.append(len(text)) or parsed(text))
    readers, so_far = workers(measurer, count), [says("user", "Go.")]
    for step in range(31):
        so_far += [asks(str(step)), answer(str(step), rows(5, step))]
        if step % stride == 0:
            (call,) = next(readers).read(span(json.dumps(so_far)))
    assert [held.tool for held in call.held] == [f"tool_{step}" for step in range(31)]
    assert sum(lengths) <= len(json.dumps(so_far))


def test_flattened_messages_are_measured_once(measurer, monkeypatch):
    measured, measure = [], measurer.result
    monkeypatch.setattr(measurer, "result", lambda text: measured.append(text) or measure(text))
    reader, attributes = SpanReader(measurer), {"openinference.span.kind": "LLM"}
    flattened = [{"role": "user", "content": "Go."}]
    for step in range(10):
        flattened += [
            {"role": "assistant", "tool_calls.0.tool_call.id": str(step)},
            {"role": "tool", "tool_call_id": str(step), "content": rows(5, step)},
        ]
        for number, fields in enumerate(flattened):
            attributes |= {f"llm.input_messages.{number}.message.{key}": fields[key] for key in fields}
        (call,) = reader.read(Span(trace_id="a", id="b", attributes=attributes))
    assert [held.size.chars for held in call.held] == [len(rows(5, step)) for step in range(10)]
    assert len(measured) == 10


def test_a_request_that_was_cut_is_not_taken_for_its_start(measurer):
    reader, so_far = SpanReader(measurer), [says("user", "Go.")]
    reader.read(span(json.dumps(so_far)))
    cut = json.dumps([*so_far, asks("a"), answer("a", rows(50))])[:500]
    (call,) = reader.read(span(cut))
    assert (call.held, call.attribute_limit) == (None, 500)


@pytest.mark.parametrize("start", ["{}", "NaN"])
def test_dense_json_in_an_attribute_is_not_parsed(measurer, start):
    dense = span(f"[{start}{',{}' * 2_000_000}]")
    tracemalloc.start()
    (call,) = SpanReader(measurer).read(dense)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (call.input_tokens, call.held) == (100, None)
    assert peak < 30 * 2**20


def test_a_chat_with_no_parent_span_is_one_task_and_one_that_opens_alike_is_another(measurer):
    spans = Spans(measurer)
    chats = {reply: [says("user", "Hello.")] for reply in ("Hi.", "Good day.")}
    for turn in range(3):
        for reply, so_far in chats.items():
            content = {"input": so_far, "output": [says("assistant", reply)]}
            content = {f"gen_ai.{side}.messages": json.dumps(value) for side, value in content.items()}
            spans.add("chat", chat(len(reply) + 100 * turn, content), root=True)
            so_far += [says("assistant", reply), says("user", "Go on.")]
    assert sorted(task.input_tokens for task in spans.rows().tasks) == [309, 327]
