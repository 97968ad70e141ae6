"""How policies are written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolscope.errors import ToolscopeError
from toolscope.replay.policy import Policy, WhatIf


@pytest.mark.parametrize(
    ("spec", "policy"),
    [
        ("mask=10", Policy(mask=10, every=1, over=0)),
        ("mask=0", Policy(mask=0)),
        ("mask=3,over=50000,every=20", Policy(mask=3, every=20, over=50_000)),
        ("compact=100,000,summary=2_000", Policy(compact=100_000, summary=2000)),
        (" compact = 100K , summary=0 ", Policy(compact=100_000, summary=0)),
        ("cap=2k + cache=1h", Policy(cap=2000, cache="1h")),
        ("mcp:search:cap=1,500", Policy(what_ifs=(WhatIf("mcp:search", 1500),))),
        ("mask:tsv", Policy(what_ifs=(WhatIf("mask"),))),
        ("a:drop=x, y+b:tsv+b:tsv", Policy(what_ifs=(WhatIf("a", drop=("x", "y")), WhatIf("b")))),
    ],
)
def test_a_policy_reads_as_written(spec, policy):
    assert Policy.parse(spec) == policy


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("", "Write mask=N"),
        ("trim=5", "Write mask=N"),
        ("mask=5+", "Write mask=N"),
        ("every=5", "Write mask=N"),
        ("search:cap=many", "TOOL:cap=N"),
        ("mask", "mask must be a whole number"),
        ("mask=-1", "not '-1'"),
        ("mask=1.5", "not '1.5'"),
        ("mask=10,30", "not '10,30'"),
        ("mask=²", "whole number"),
        ("mask=5,every=0", "every must be a whole number from 1"),
        ("compact=0", "compact must be a whole number from 1"),
        ("cap=" + "9" * 5000, "whole number"),
        ("mask=5,summary=9", "mask has no option 'summary'"),
        ("mask=5,cache=1h", "with +"),
        ("mask=5+mask=6", "gives mask twice"),
        ("cache=5m+cache=1h", "gives cache twice"),
        ("cache=10m", "cache=5m or cache=1h"),
        ("compact=4000,summary=4000", "summary must be smaller"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_policy_is_refused_with_its_cause(spec, cause):
    with pytest.raises(ToolscopeError) as refused:
        Policy.parse(spec)
    assert str(refused.value).startswith("Cannot read the policy")
    assert cause in str(refused.value)


@pytest.mark.parametrize(
    ("spec", "lossless"),
    [
        ("cache=1h+a:tsv", True),
        ("cap=0", False),
        ("mask=0", False),
        ("compact=9k", False),
        ("a:drop=x", False),
    ],
)
def test_only_caching_and_formats_are_lossless(spec, lossless):
    assert Policy.parse(spec).lossless is lossless


_PIECES = "mask= compact= cap= cache= ,every= ,over= ,after= ,summary= + , 0 7 12000 k 5m 1h t: tsv drop= x"


@given(st.lists(st.sampled_from(_PIECES.split()) | st.text(max_size=2), max_size=9).map("".join))
def test_any_text_is_a_policy_or_a_clear_error(spec):
    try:
        policy = Policy.parse(spec)
    except ToolscopeError as error:
        assert "Cannot read" in str(error)
    else:
        assert policy.describe()


@given(
    st.builds(
        Policy,
        mask=st.integers(0, 99),
        every=st.integers(1, 99),
        over=st.integers(0, 10**6),
        compact=st.integers(10**4, 10**6),
        summary=st.integers(0, 9999),
        cap=st.none() | st.integers(0, 10**5),
        cache=st.sampled_from([None, "5m", "1h"]),
        what_ifs=st.sampled_from([(), (WhatIf("a", 5),), (WhatIf("a b"), WhatIf("c", drop=("x", "y")))]),
    )
)
def test_a_policy_reads_back_from_its_own_text(policy):
    assert Policy.parse(str(policy)) == policy
