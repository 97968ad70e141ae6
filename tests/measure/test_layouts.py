"""Weighing a sample of like results gives the sums that weighing all of them does."""

import json
import random
from collections import Counter

import pytest

from toolscope.measure import Measurer, layouts, sizing
from toolscope.measure.names import MARK


@pytest.fixture
def sampling(measurer, monkeypatch):
    monkeypatch.setenv("TOOLSCOPE_HASH_KEY", "fixed, since digests choose the sample")
    monkeypatch.setattr(sizing, "_LAYOUTS", layouts.Layouts())
    return Measurer(measurer.settings, sampled=True)


def orders(chance, long="note", **more):
    words = ("late", "parcel", "refund", "Ünterweger", "call", "x9f3")
    return json.dumps(
        [
            {
                "id": chance.randrange(10**6),
                **{
                    key: " ".join(chance.choices(words, k=8 if key == long else 1))
                    for key in ("note", "title")
                },
                **more,
            }
            for _ in range(chance.randrange(18, 24))
        ]
    )


def sums(sizes):
    total = Counter()
    for size in sizes:
        total.update({field.name: field.tokens for field in size.shape.fields})
        total.update(tsv=size.shape.tsv_tokens, minified=size.minified_tokens)
    return total


def test_most_results_are_not_weighed_and_the_sums_agree(measurer, sampling, monkeypatch):
    chance, weighed, weigh = random.Random(1), [], layouts.weigh
    monkeypatch.setattr(layouts, "weigh", lambda *given: weighed.append(1) or weigh(*given))
    texts = [orders(chance) for _ in range(3000)]
    assert sums(map(sampling.text, texts)) == pytest.approx(sums(map(measurer.text, texts)), rel=0.02)
    assert len(weighed) < len(texts) / 8


def test_weights_follow_a_tool_that_changes(sampling):
    chance = random.Random(2)
    for long, short in (("note", "title"), ("title", "note")):
        total = sums([sampling.text(orders(chance, long)) for _ in range(400)][200:])
        assert total[long] > 2 * total[short]


def test_rows_and_empty_or_constant_fields_are_each_result_s_own(measurer, sampling):
    chance = random.Random(3)
    for number in range(200):
        text = orders(chance, status=chance.choice(["", "paid", "sent"]))
        text = text.replace('"status": ""', '"status": "new"', number % 2)
        sampled, exact = (
            (
                size.tokens,
                size.shape.rows,
                {(field.name, field.empty, field.constant) for field in size.shape.fields},
            )
            for size in (sampling.text(text), measurer.text(text))
        )
        assert sampled == exact


def test_an_unproven_name_is_never_lent_to_a_result_that_lacks_it(sampling):
    chance = random.Random(4)
    for key, expected in (("zxqv", True), ("city", False)):
        sizes = [sampling.text(orders(chance, owner={key: 1})) for _ in range(100)]
        assert {any(MARK in field.name for field in size.shape.fields) for size in sizes} == {expected}
