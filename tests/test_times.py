from datetime import datetime, timezone

import pytest

from toolscope.store.queries.filters import parse_time
from toolscope.times import nanoseconds, parse_moment

NOON = datetime(2026, 3, 1, 12, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01T12:00:00Z",
        "2026-03-01t12:00z",
        " 2026-03-01 12:00:00 UTC",
        "2026-03-01T12",
        "2026-03-01T12:00:00.000000000Z",
        "2026-03-01T12:00:00,0",
        "2026-03-01T13:00:00+0100",
        "2026-03-01 07:00:00-05",
        "2026-03-01T17:30+05:30",
    ],
)
def test_logs_and_filters_read_a_time_alike(text):
    assert parse_moment(text) == NOON
    assert nanoseconds(text) == int(NOON.timestamp()) * 10**9
    assert parse_time(text) == NOON.replace(tzinfo=None)


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_a_count_is_read_in_the_unit_that_its_size_shows(per_second):
    count = 1_772_366_400 * per_second
    assert nanoseconds(count) == nanoseconds(str(count)) == 1_772_366_400 * 10**9


@pytest.mark.parametrize(
    "value", [None, "", "01/02/2026", "2026-02-30", "0001-01-01T00:00+01:00", -1, 10**30, float("nan"), []]
)
def test_what_is_no_time_is_unknown(value):
    assert nanoseconds(value) is None
