"""Counting a text in remembered pieces gives tiktoken's count of the whole."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import get_args, get_type_hints

import pytest
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st

from toolscope.measure import pieces, vocabulary
from toolscope.settings import Settings


@pytest.fixture(scope="module", params=get_args(get_type_hints(Settings)["encoding"]))
def encoding(request):
    source = vocabulary.source_of(request.param)
    return source.name, source.pattern, vocabulary.parse_ranks(vocabulary.read_local(source, None))


@pytest.fixture(scope="module")
def counters(encoding):
    name, pattern, ranks = encoding
    whole = tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return pieces.PieceCounter(*encoding), lambda text: len(whole.encode_ordinary(text))


def test_the_tokens_with_a_digit_are_all_runs_of_up_to_three(encoding):
    runs = {b"%0*d" % (width, number) for width in (1, 2, 3) for number in range(10**width)}
    assert set(filter(re.compile(rb"\d").search, encoding[2])) == runs


AWKWARD = [*"aB 019\n\r\t'\"/.,_é\u0301漢½٣\u00a0\u2028😀", "'s", "'LL", "  ", "the", "12345"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(AWKWARD), max_size=30).map("".join) | st.text())
def test_any_text_is_counted_exactly(counters, text):
    in_pieces, whole = counters
    assert in_pieces(text.encode()) == in_pieces(text.encode()) == whole(text)


def test_the_real_runs_are_counted_exactly(counters, shared):
    in_pieces, whole = counters
    for path in sorted([*shared.glob("*/*.json"), *shared.glob("*/*.jsonl")]):
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read(50_000).replace("\\n", "\n")
        assert in_pieces(text.encode()) == whole(text), path


def test_threads_count_exactly_while_pieces_are_forgotten(counters, monkeypatch):
    monkeypatch.setattr(pieces, "_KEPT_BYTES", 1000)
    in_pieces, whole = counters
    texts = [" ".join(f"w{word:x}" for word in range(first, first + 300)) for first in range(400)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(in_pieces, map(str.encode, texts))) == list(map(whole, texts))
