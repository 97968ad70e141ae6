import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolscope.figures import from_variant_name, interval, label_value, percent, rounded, variant_name


@pytest.mark.parametrize(
    ("value", "shown"),
    [(None, "–"), (999_999, "999,999"), (10**6, "1.0M"), (99_960_000, "100M"), (999_600_000, "1.0B")],
)
def test_a_headline_is_rounded_from_a_million_on(value, shown):
    assert rounded(value) == shown


@given(st.floats(-0.02, 0.02) | st.sampled_from([-0.005, -0.0]))
def test_zero_has_no_minus(share):
    change = {"value": share, "low": share, "high": share, "verdict": "no_clear_difference"}
    assert "-0%" not in interval(change) + percent(share) + percent(share, signed=True)


@given(st.lists(st.sampled_from(['"', "(none)", "(empty)", "(not set)", "a"]), max_size=5).map("".join))
def test_no_name_is_taken_for_a_missing_one(name):
    assert from_variant_name(variant_name(name)) == name
    assert label_value(name) != label_value(None) and (label_value(name) == label_value("")) == (name == "")
