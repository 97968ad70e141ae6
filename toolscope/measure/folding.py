"""A copy of a text in which cues can be found at the speed of `bytes.find`."""

from __future__ import annotations

import string

_FOLD = bytes.maketrans(
    (string.ascii_uppercase + string.digits).encode(), (string.ascii_lowercase + "0" * 10).encode()
)


def fold(text: str) -> bytes:
    """Lower case, with `0` for every digit and `?` for all but ASCII. Offsets are those of `text`."""
    return text.encode("ascii", "replace").translate(_FOLD)
