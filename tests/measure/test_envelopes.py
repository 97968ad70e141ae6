"""Frameworks' wrappings of a result, which the model never sees."""

import base64

import pytest

IMAGE = base64.b64encode(bytes(range(256)) * 120).decode()
TEXT = {"type": "text", "text": "a chart"}


def llama_index(*blocks, **more):
    return {"blocks": list(blocks), "tool_name": "t", "raw_input": {}, "raw_output": "a second copy", **more}


@pytest.mark.parametrize(
    ("value", "text", "media_bytes", "error"),
    [
        ({"type": "text", "value": "a chart"}, "a chart", 0, False),
        ({"type": "error-text", "value": "a chart"}, "a chart", 0, True),
        ({"type": "json", "value": {"a": [1, 2]}}, '{"a":[1,2]}', 0, False),
        (
            {
                "type": "content",
                "value": [TEXT, {"type": "image-data", "data": IMAGE, "mediaType": "image/png"}],
            },
            *("a chart", 30_720, False),
        ),
        (llama_index({"text": "a chart"}, is_error=True), "a chart", 0, True),
        (llama_index({"text": "a chart"}, {"block_type": "image", "image": IMAGE}), "a chart", 30_720, False),
        ({"type": "text", "value": 3}, '{"type": "text", "value": 3}', 0, False),
        ({"type": "text", "value": "x", "id": 1}, '{"type": "text", "value": "x", "id": 1}', 0, False),
    ],
    ids=range(8),
)
def test_only_the_content_is_measured(measurer, value, text, media_bytes, error):
    size = measurer.result(value)
    assert (size.chars, size.media_bytes, size.reads_as_error) == (len(text), media_bytes, error)
