"""Fits tiktoken's counts to those of a provider that has another tokenizer.

Tokenizers differ little on English prose and by a factor of two on digits or Greek, so one factor for a task
would misrank its tools. Each result is fitted to the growth of the input that it caused, where that growth
can be trusted. Other results take their tool's factor, or else the task's.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from toolscope.analysis.tokens.results import Context, Growth, Result

_OPENAI = re.compile(r"gpt|codex|davinci|(^|[/:.])o\d($|-)", re.IGNORECASE)
_OTHER_MAKERS = re.compile(
    r"claude|sonnet|opus|haiku|anthropic|gemini|gemma|deepseek|llama|mi[sx]tral|qwen|kimi|glm|grok|nova|command"
    r"|smollm|phi-?\d|granite|olmo|minimax|nemotron|falcon|(dev|code|magi|mini)stral",
    re.IGNORECASE,
)
_MAX_PROSE_SCALE = 2.0
_MAX_SCALE = 5.0
# Text with fewer characters than this to a token is mostly digits and punctuation.
_DENSE_CHARS = 3.5
# Below these sizes, the framing of a result outweighs the difference between tokenizers.
_MIN_SAMPLE_TOKENS = 40
_MIN_FIT_TOKENS = 100
# The most that any provider's framing adds to a result.
_MAX_FRAMING_TOKENS = 60
# A harness that adds text of its own to more than this share of steps leaves only the task's median to trust.
_NOISY_SHARE = 0.1


def fit_scale(contexts: Sequence[Context]) -> float:
    """Set each result's `scale`, and return their mean, weighted by size."""
    scaled = [context for context in contexts if has_other_tokenizer(context)]
    growths = [growth for context in scaled for growth in context.growths]
    noisy = sum(map(_holds_unseen_text, growths)) > _NOISY_SHARE * len(growths)
    samples = [growth for growth in growths if growth.counted >= _MIN_SAMPLE_TOKENS]
    of_task = _median_ratio(samples) or 1.0
    trusted = [] if noisy else list(filter(_is_credible, samples))
    of_tool = _tool_ratios(trusted)
    results = [result for context in scaled for result in context.results]
    for result in results:
        result.scale = of_tool.get(result.call.tool, of_task)
    for growth in trusted:
        if growth.counted >= _MIN_FIT_TOKENS:
            _share_out(growth, of_tool)
    sized = [(result.scale, result.tokens) for result in results if result.tokens and result.basis != "usage"]
    total = sum(tokens for _, tokens in sized)
    return round(sum(scale * tokens for scale, tokens in sized) / total, 3) if total else 1.0


def has_other_tokenizer(context: Context) -> bool:
    models = {call.model for call in context.model_calls}
    if any(map(_OTHER_MAKERS.search, models)):
        return True
    if any(map(_OPENAI.search, models)):
        return False
    # An unknown name may be a deployment of an OpenAI model, so one odd step proves nothing.
    large = [growth for growth in context.growths if growth.counted >= _MIN_FIT_TOKENS]
    return len(large) > 1 and any(growth.ratio > 1.1 and _is_credible(growth) for growth in large)


def _holds_unseen_text(growth: Growth) -> bool:
    """No token is shorter than a byte, so more growth than that is text which no record shows."""
    most = sum(_bytes(result) + _MAX_FRAMING_TOKENS for result in growth.results)
    return growth.tokens > most


def _bytes(result: Result) -> int:
    return (result.size and (result.size.bytes or result.size.chars)) or 4 * (result.tokens or 0)


def _is_credible(growth: Growth) -> bool:
    """Far less growth is dropped reasoning, and far more is something besides the results."""
    most = sum(_max_scale(result) * (result.tokens or 0) for result in growth.results)
    return 0.9 * growth.counted <= growth.tokens <= most


def _max_scale(result: Result) -> float:
    size = result.size
    if size is None or not size.chars:
        return _MAX_PROSE_SCALE
    dense = size.chars < _DENSE_CHARS * (result.tokens or 0)
    other_script = (size.bytes or 0) > 1.2 * size.chars
    return _MAX_SCALE if dense or other_script else _MAX_PROSE_SCALE


def _median_ratio(samples: Iterable[Growth]) -> float | None:
    """The provider's tokens for each of tiktoken's, as the median weighted by size."""
    ordered = sorted(samples, key=lambda growth: growth.ratio)
    total = sum(growth.counted for growth in ordered)
    if total < _MIN_FIT_TOKENS:
        return None
    reached = accumulate(growth.counted for growth in ordered)
    median = next(growth for growth, weight in zip(ordered, reached, strict=True) if weight >= total / 2)
    return max(1.0, median.ratio) if _is_credible(median) else None


def _tool_ratios(samples: Iterable[Growth]) -> dict[str, float]:
    """The factor of each tool that had steps to itself."""
    alone: dict[str, list[Growth]] = defaultdict(list)
    for growth in samples:
        tools = {result.call.tool for result in growth.results}
        if len(tools) == 1:
            alone[tools.pop()].append(growth)
    return {tool: ratio for tool, own in alone.items() if (ratio := _median_ratio(own))}


def _share_out(growth: Growth, of_tool: dict[str, float]) -> None:
    """Make one step's results sum to its growth. Tools that have a factor of their own give way last."""
    free = [result for result in growth.results if result.call.tool not in of_tool]
    if sum(result.tokens or 0 for result in free) < _MIN_FIT_TOKENS:
        free = list(growth.results)
    factor = 1 + (growth.tokens - _fitted_tokens(growth.results)) / _fitted_tokens(free)
    for result in free:
        result.scale = min(max(1.0, result.scale * factor), _max_scale(result))


def _fitted_tokens(results: Iterable[Result]) -> float:
    return sum(result.scale * (result.tokens or 0) for result in results)
