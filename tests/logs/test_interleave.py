import pytest

from toolscope.cli.interleave import interleave


def test_every_item_comes_once_and_each_stream_keeps_its_order():
    lengths = [0, 1, 499, 500, 501, 7000, 0, 3]
    streams = (iter([(name, n) for n in range(length)]) for name, length in enumerate(lengths))
    items = list(interleave(streams, 3))
    for name, length in enumerate(lengths):
        assert [n for owner, n in items if owner == name] == list(range(length))


def test_a_streams_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(interleave([iter(range(5000)), (1 / n for n in (1, 0))], 2))
