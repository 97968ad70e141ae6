"""A cut for `toolscope replay` that replaces a run of lines, if the context still holds it, by a reference.

    toolscope replay rewrite=examples/dedupe.py:dedupe --logs PATH

It leaves earlier results alone, so the prompt cache holds.
"""

from functools import lru_cache

LEAST_LINES = 3
LEAST_CHARS = 120


def dedupe(result: str, tool: str, arguments: dict, earlier: list[str]) -> str:
    lines, kept, position = result.split("\n"), [], 0
    indexes = [index(text) for text in earlier]
    while position < len(lines):
        runs = (
            (run_length(lines, position, old_lines, start), len(earlier) - number, start)
            for number, (old_lines, starts) in enumerate(indexes)
            for start in starts.get(tuple(lines[position : position + LEAST_LINES]), ())
        )
        length, back, start = max(runs, default=(0, 0, 0))
        if sum(map(len, lines[position : position + length])) >= LEAST_CHARS:
            kept.append(f"[same as lines {start + 1}-{start + length} of the result {back} before this]")
            position += length
        else:
            kept.append(lines[position])
            position += 1
    return "\n".join(kept)


@lru_cache(maxsize=2000)
def index(text: str) -> tuple[list[str], dict[tuple[str, ...], list[int]]]:
    """A text's lines, and where each few lines in a row begin."""
    lines, starts = text.split("\n"), {}
    for start in range(len(lines) - LEAST_LINES + 1):
        starts.setdefault(tuple(lines[start : start + LEAST_LINES]), []).append(start)
    return lines, {window: found[:5] for window, found in starts.items()}


def run_length(lines: list[str], position: int, old_lines: list[str], start: int) -> int:
    pairs = zip(lines[position:], old_lines[start:], strict=False)
    return next(
        (n for n, (new, old) in enumerate(pairs) if new != old),
        min(len(lines) - position, len(old_lines) - start),
    )
