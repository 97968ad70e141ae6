import json

import pytest
from runs import MEASURER, orders

PROSE = "shelf 3 holds nine boxes of nails, " * 200


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (PROSE[:6000] + "... (36417 characters)", ("marked", 36417)),
        (PROSE[:600] + "… [36,417 bytes total]\n", ("marked", 36417)),
        ("a\nb\n... (120 lines)", ("marked", 120)),
        ({"ok": True, "text": PROSE[:300] + "... (7000 chars)"}, ("marked", 7000)),
        ({"ok": True, "data": {"body": json.dumps(orders(90))[:777]}}, ("silent", None)),
        ({"ok": True, "text": PROSE[:2000]}, ("silent", None)),
        ({"ok": True, "text": PROSE[:2000] + "..."}, ("silent", None)),
        (PROSE[:600] + "... (40 characters)", ("none", None)),
        ("Downloading a.zip... (52000 bytes)", ("none", None)),
        ({"ok": True, "text": PROSE[:2011]}, ("none", None)),
        ({"ok": True, "text": PROSE[:1999] + "."}, ("none", None)),
        ({"ok": True, "blob": "Qk" * 1024}, ("none", None)),
        ({"hits": [{"excerpt": PROSE[:500] + "..."}]}, ("none", None)),
    ],
    ids=range(13),
)
def test_a_cut_that_no_words_report(result, expected):
    size = MEASURER.result(result)
    assert (size.truncation, size.original_size) == expected
