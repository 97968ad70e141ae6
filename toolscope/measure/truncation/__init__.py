"""Whether a result was cut, and what shows it. `docs/loops.md` lists the kinds and the evidence.

A result that fits several kinds gets the one that tells the model most: `spilled`, then `paged`, then `marked`.

A notice stands on its own: in brackets, after an ellipsis, or as an unindented sentence about this result. The
same words are only a mention in quotes, a comment, a format string, a numbered listing, grep output or a diff.
So a document that shows a notice unquoted, on a line of its own, reads as cut. In JSON, the envelope's fields
count and those of rows are data. A bare `total` needs an offset, page or limit beside it, since it may be money.

`detect` runs the steps in order: `markers`, then `in_text` (with `notice_phrases`), `in_tables`,
`in_long_strings` and `in_json_fields`. Each gives a `verdict.Cut`.
"""

from toolscope.measure.truncation.detect import find_cut
from toolscope.measure.truncation.markers import write_notice
from toolscope.measure.truncation.verdict import Cut

__all__ = ["Cut", "find_cut", "write_notice"]
