"""Runs with a cache, at round prices, small enough to work out by hand."""

from pathlib import Path

from runs import SECOND, Run, words

from toolscope.analysis.task import analyse
from toolscope.replay.engine import replay
from toolscope.replay.policy import Policy
from toolscope.replay.timeline import lay_out
from toolscope.settings import Settings

# Claude Sonnet 4.5's listed dollars per million tokens.
MODEL, FRESH, READ, WRITE, WRITE_1H, OUTPUT = "claude-sonnet-4-5", 3, 0.3, 3.75, 6, 15
# `Run` adds a reply of 20 tokens and 7 of framing to each result.
TURN = 27


class CachedRun(Run):
    """Each call reads what the one before it sent, unless five minutes have passed, and writes the rest."""

    def __init__(self, *arguments, model=MODEL, opening=2000, caches=True, **options):
        super().__init__(*arguments, model=model, opening=opening, **options)
        self.caches, self.cached, self.last_call = caches, 0, self.now

    def think(self, output=20, **fields):
        read = self.cached if self.now - self.last_call < 300 * SECOND else 0
        self.cached, self.last_call = self.input * self.caches, self.now
        usage = {"cache_read_tokens": read, "cache_write_tokens": self.cached - read}
        return super().think(output, **{**usage, **fields})

    def compact(self, summary=100):
        self.cached = min(self.cached, self.opening)
        return super().compact(summary)

    def reads(self, *sizes, wait=0):
        for size in sizes:
            self.step("read", words(size), {"page": len(self.records)}, wait=wait)
        return self

    def replayed(self, spec=None):
        policy = Policy.parse(spec) if spec else Policy()
        timelines = lay_out(analyse(self.records, Settings()), {})
        return [billed for timeline in timelines for billed in replay(timeline, policy)]

    def sent(self, spec=None):
        """(input, read from the cache) of each call."""
        return [(round(billed.input), round(billed.read)) for billed in self.replayed(spec)]

    def usd(self, spec=None):
        return sum(billed.usd for billed in self.replayed(spec))


def bill(sent, write=WRITE):
    return sum(read * READ + (tokens - read) * write for tokens, read in sent) / 1e6


def set_prices(model, **rates):
    lines = [f'[prices."{model}"]', *(f"{name} = {rate}" for name, rate in rates.items())]
    Path("toolscope.toml").write_text("\n".join(lines))
