"""How often the intervals of `toolscope diff` hold the true change, on seeded tasks with heavy tails.

A task's model calls are log-normal, and 19 tasks in 20 lie within a hundredfold range. Its cost grows faster
than its calls, since each call sends the earlier ones again.
"""

import math
import random
from collections import Counter

from toolscope.report.compare import LogSums, Tally, change_at_equal_length, rate_change, relative_change
from toolscope.report.conclusion import Evidence, conclude

FIGURES = ("cost per task", "cost at equal length", "model calls", "resolve rate")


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
    )


def trial(generator, tasks, cut, longer=1.0, paired=False):
    """Side B costs `cut` less at equal length, and takes `longer` times the calls."""

    def run(difficulty, price=1.0, length=1.0):
        calls = difficulty * length * generator.lognormvariate(0, 0.4)
        return calls, price * calls**1.3 * generator.lognormvariate(0, 0.25), generator.random() < 0.6

    pairs = []
    for _ in range(tasks):
        first, second = (generator.lognormvariate(3, 1.1) for _ in range(2))
        a, b = run(first), run(first if paired else second, 1 - cut, longer)
        pairs += [(a, b)] if paired else [(a, None), (None, b)]
    return evidence(pairs)


def simulate(trials, tasks, cut, longer=1.0, paired=False):
    """The share of trials in which each interval held the truth, each figure was clear, and each conclusion came."""
    generator, seen = random.Random(0), Counter()
    truths = ((1 - cut) * longer**1.3 - 1, -cut, longer - 1, 0)
    for _ in range(trials):
        found = trial(generator, tasks, cut, longer, paired)
        seen[conclude(found)] += 1
        for name, change, truth in zip(FIGURES, found, truths, strict=True):
            seen["holds", name] += change.low <= truth <= change.high
            seen["clear", name] += change.verdict != "no_clear_difference"
    return Counter({key: times / trials for key, times in seen.items()})


if __name__ == "__main__":
    print(
        "| tasks a side | B |", " | ".join(f"{name}: holds, clear" for name in FIGURES), "| better, worse |"
    )
    print("|---" * 7 + "|")
    for tasks, paired in ((10, False), (30, False), (100, False), (10, True)):
        for title, cut, longer in (
            ("the same", 0, 1),
            ("30% cut", 0.3, 1),
            ("30% cut, 50% more calls", 0.3, 1.5),
        ):
            seen = simulate(2000, tasks, cut, longer, paired)
            cells = " | ".join(f"{seen['holds', name]:.1%}, {seen['clear', name]:.0%}" for name in FIGURES)
            print(
                f"| {tasks}{', paired' * paired} | {title} | {cells} | {seen['better']:.0%}, {seen['worse']:.0%} |"
            )
