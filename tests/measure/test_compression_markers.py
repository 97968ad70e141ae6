"""A compressing proxy's marker is a cut, and a mention of one is not."""

import json

import pytest

BODY = "".join(f"shelf {number} holds {number * 7} jars\n" for number in range(30))
HASH = "0a1b2c3d4e5f60718293a4b5"
MARKERS = {
    f"[300 lines compressed to 30. Retrieve more: hash={HASH}]": ("spilled", 300),
    f"[80 matches compressed to 9 (from 12 source lines). Retrieve more: hash={HASH}. Expires in 5m.]": (
        "spilled",
        80,
    ),
    f"[config folded to schema. Retrieve original: hash={HASH}]": ("spilled", None),
    "[300 items compressed to 30]": ("marked", 300),
    f"<<ccr:{HASH} 41_rows_offloaded>>": ("spilled", None),
}


@pytest.mark.parametrize(("marker", "cut"), MARKERS.items())
def test_a_marker_is_a_cut_wherever_it_stands(measurer, marker, cut):
    for text in (BODY + marker, f"{BODY}{marker}\n{BODY}", json.dumps({"output": BODY + marker})):
        size = measurer.text(text)
        assert (size.truncation, size.original_size) == cut


@pytest.mark.parametrize(
    "line",
    [
        f'    marker = "[300 lines compressed to 30. Retrieve more: hash={HASH}]"',
        "[{count} items compressed to {kept}. Retrieve more: hash={key}]",
        f"It writes `<<ccr:{HASH}>>` in place of the rows.",
        "12 files compressed to 3 MB in archive.zip",
    ],
)
def test_a_mention_is_not(measurer, line):
    assert measurer.text(f"{BODY}{line}\n{BODY}").truncation == "none"
