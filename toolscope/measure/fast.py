"""gigatoken, from the `fast` extra: the same counts as tiktoken, several times sooner."""

from __future__ import annotations

import importlib.util
import mmap
import tempfile
import threading
from pathlib import Path
from typing import Any

# gigatoken remembers every word that it meets, without limit, so now and then it is built afresh.
_GROWTH_BYTES = 60_000_000
_CHECK_CHARS = 2_000_000
# Where the memory in use cannot be read, the text counted stands in for it.
_CHARS_PER_BYTE = 2


def available() -> bool:
    return importlib.util.find_spec("gigatoken") is not None


class FastCounter:
    def __init__(self, encoding: str, vocabulary: bytes) -> None:
        self._scheme, self._vocabulary = encoding.removesuffix("_base"), vocabulary
        self._lock = threading.Lock()
        self._chars = self._next_check = 0
        self._build()

    def __call__(self, raw: bytes) -> int:
        with self._lock:
            self._chars += len(raw)
            if self._chars > self._next_check:
                self._next_check = self._chars + _CHECK_CHARS
                if self._memory() > self._limit:
                    self._build()
            return len(self._tokenizer.encode(raw))

    def _build(self) -> None:
        from gigatoken import Tokenizer

        self._tokenizer: Any = None
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "vocabulary")
            path.write_bytes(self._vocabulary)
            self._tokenizer = Tokenizer.from_tiktoken(path, pretokenizer=self._scheme)
        self._limit = self._memory() + _GROWTH_BYTES

    def _memory(self) -> int:
        try:
            return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
        except OSError:
            return self._chars // _CHARS_PER_BYTE
