"""Guards for fat tools: the only part of toolscope that ever changes a result.

Each takes a function, or a tool object of LangChain, pydantic-ai or the OpenAI Agents SDK, and returns a
guarded copy: `guard.trim(tool, max_tokens=2_000)`, or `@guard.trim(max_tokens=2_000)`.
"""

from toolscope.guard._loops import LoopError, break_loops
from toolscope.guard._minify import minify
from toolscope.guard._page import page
from toolscope.guard._read_back import read_spilled
from toolscope.guard._refuse import refuse
from toolscope.guard._spill import spill
from toolscope.guard._table import table
from toolscope.guard._trim import trim

__all__ = ["LoopError", "break_loops", "minify", "page", "read_spilled", "refuse", "spill", "table", "trim"]
