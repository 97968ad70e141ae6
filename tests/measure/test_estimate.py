import base64
import inspect
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolscope.measure.estimate import estimate_tokens

TEXTS = {
    "rows": json.dumps([{"id": f"O-{n * 37}", "status": "paid", "total": n * 1.25} for n in range(3000)]),
    "source": inspect.getsource(random),
    "prose": "Every later call sends the result again, so a large one is paid for many times over. " * 20,
    "chinese": "每一次模型调用都会重新发送之前的工具结果，所以很长的结果会被反复计费。" * 20,
    "base64": base64.b64encode(random.Random(0).randbytes(6000)).decode(),
    "spaces": " " * 100_000,
}


@pytest.mark.parametrize("kind", TEXTS)
def test_the_estimate_is_near_the_count(kind, measurer):
    tokens, exact = measurer.tokenizer.count(TEXTS[kind])
    assert exact
    assert estimate_tokens(TEXTS[kind]) == pytest.approx(tokens, rel=0.25)


@given(st.text(st.characters(exclude_categories=())))
def test_only_empty_text_has_no_tokens(text):
    assert (estimate_tokens(text) > 0) == bool(text)
