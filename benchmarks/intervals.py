"""How often the intervals of `toolscope diff` hold the true change, on seeded tasks with heavy tails.

A task's model calls are log-normal, and 19 tasks in 20 lie within a hundredfold range. Its cost grows faster
than its calls, since each call sends the earlier ones again.
"""

import math
import random
from collections import Counter

from toolscope.report.compare import (
    LogSums,
    Tally,
    change_at_equal_length,
    rate_change,
    relative_change,
    typical_change,
)
from toolscope.report.conclusion import Evidence, conclude

FIGURES = ("cost per task", "cost at equal length", "model calls", "resolve rate", "typical cost")


def evidence(pairs):
    """From pairs of tasks, each (calls, cost, resolved), or None where a side lacks that task."""

    def summed(kind, read):
        return [tuple(kind(*read(*task)) if task else kind() for task in pair) for pair in pairs]

    def logs(calls, cost, resolved):
        if not cost:
            return ()
        x, y = math.log(calls), math.log(cost)
        return 1, x, y, x * x, x * y

    return Evidence(
        relative_change(summed(Tally, lambda calls, cost, resolved: (1, cost, 1))),
        change_at_equal_length(summed(LogSums, logs)),
        relative_change(summed(Tally, lambda calls, cost, resolved: (1, calls, 1))),
        rate_change(summed(Tally, lambda calls, cost, resolved: (1, resolved, 1))),
        typical_change(summed(LogSums, logs)),
    )


def trial(generator, tasks, cut, longer=1.0, paired=False, more_of_a=0):
    """Side B costs `cut` less at equal length, and takes `longer` times the calls."""

    def run(difficulty, price=1.0, length=1.0):
        calls = difficulty * length * generator.lognormvariate(0, 0.4)
        return calls, price * calls**1.3 * generator.lognormvariate(0, 0.25), generator.random() < 0.6

    pairs = [(run(generator.lognormvariate(3, 1.1)), None) for _ in range(more_of_a)]
    for _ in range(tasks):
        first, second = (generator.lognormvariate(3, 1.1) for _ in range(2))
        a, b = run(first), run(first if paired else second, 1 - cut, longer)
        pairs += [(a, b)] if paired else [(a, None), (None, b)]
    return evidence(pairs)


def simulate(trials, tasks, cut, longer=1.0, paired=False, more_of_a=0):
    """The share of trials in which each interval held the truth, each figure was clear, and each conclusion came."""
    generator, seen = random.Random(0), Counter()
    dearer = (1 - cut) * longer**1.3 - 1
    truths = (dearer, -cut, longer - 1, 0, dearer)
    for _ in range(trials):
        found = trial(generator, tasks, cut, longer, paired, more_of_a)
        seen[conclude(found)] += 1
        for name, change, truth in zip(FIGURES, found, truths, strict=True):
            seen["holds", name] += change.low <= truth <= change.high
            seen["clear", name] += change.verdict != "no_clear_difference"
    return Counter({key: times / trials for key, times in seen.items()})


if __name__ == "__main__":
    print(
        "| tasks a side | B |", " | ".join(f"{name}: holds, clear" for name in FIGURES), "| better, worse |"
    )
    print("|---" * 8 + "|")
    sizes = {
        "10": {"tasks": 10},
        "30": {"tasks": 30},
        "100": {"tasks": 100},
        "10, paired": {"tasks": 10, "paired": True},
        "30, paired": {"tasks": 30, "paired": True},
        "40 against 6": {"tasks": 6, "more_of_a": 34},
        "200 against 20": {"tasks": 20, "more_of_a": 180},
    }
    for size, options in sizes.items():
        for title, cut, longer in (
            ("the same", 0, 1),
            ("30% cut", 0.3, 1),
            ("30% cut, 50% more calls", 0.3, 1.5),
        ):
            seen = simulate(2000, cut=cut, longer=longer, **options)
            cells = " | ".join(f"{seen['holds', name]:.1%}, {seen['clear', name]:.0%}" for name in FIGURES)
            print(f"| {size} | {title} | {cells} | {seen['better']:.1%}, {seen['worse']:.1%} |", flush=True)
