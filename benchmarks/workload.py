"""Made-up results and runs that the benchmarks share."""

from __future__ import annotations

import json
import random
import string
from collections.abc import Callable, Iterator

import tiktoken
from msgspec.structs import replace

from toolscope.measure import Measurer, vocabulary
from toolscope.records import Arguments, ModelCall, Record, TaskEvent, ToolCall

START_NS = 1_780_000_000 * 10**9
TOOLS = [f"tool_{letter}" for letter in string.ascii_lowercase[:20]]
_ID_LETTERS = string.ascii_letters + string.digits


def rows_json(chars: int, chance: random.Random) -> str:
    """Order rows as JSON, of about this length and different every time."""
    rows = [
        {
            "id": f"O-{chance.randrange(10**6)}",
            "status": chance.choice(("paid", "shipped", "refunded")),
            "amount": chance.randrange(10**5) / 100,
            "city": chance.choice(("Lyon", "Leeds", "Graz", "Porto")),
        }
        for _ in range(max(1, chars // 73))
    ]
    return json.dumps(rows)


def plain_tiktoken() -> Callable[[str], int]:
    """tiktoken's count with nothing of ours around it, for the floors."""
    source = vocabulary.source_of("o200k_base")
    ranks = vocabulary.parse_ranks(vocabulary.read_local(source, None))
    encoding = tiktoken.Encoding(
        source.name, pat_str=source.pattern, mergeable_ranks=ranks, special_tokens={}
    )
    return lambda text: len(encoding.encode_ordinary(text))


class Runs:
    """Tasks as the wrapper records them, with ids and hashes as random as real ones."""

    def __init__(self, measurer: Measurer, seed: int = 0) -> None:
        self._chance = chance = random.Random(seed)
        lengths = [min(20_000, int(chance.lognormvariate(6.7, 1.1))) for _ in range(600)]
        texts = (
            rows_json(n, chance) if index % 2 else "some words " * (n // 11)
            for index, n in enumerate(lengths)
        )
        self._sizes = [measurer.text(text) for text in texts]
        self._now = START_NS + seed * 10**15

    def task(self, steps: int = 20) -> Iterator[Record]:
        chance = self._chance
        root, tools, tokens = self._hex(64), chance.sample(TOOLS, 4), 2000
        common = {
            "task_id": f"ticket-{chance.getrandbits(40)}",
            "variant": chance.choice(("v1", "v2")),
            "service": "support",
            "trace_id": self._hex(128),
            "origin": "toolscope",
        }
        began = self._tick()
        for step in range(steps):
            now = self._tick()
            output = chance.randrange(20, 200)
            yield ModelCall(
                **common,
                id=self._hex(64),
                parent_id=root,
                started_at=now,
                ended_at=now,
                model="gpt-5-mini",
                response_id="chatcmpl-" + "".join(chance.choices(_ID_LETTERS, k=29)),
                input_tokens=tokens,
                cache_read_tokens=tokens // 1024 * 1024,
                output_tokens=output,
            )
            size = replace(chance.choice(self._sizes), digest=chance.getrandbits(63))
            tokens = 2000 if step % 100 == 99 else tokens + output + (size.tokens or 0) + 7
            yield ToolCall(
                **common,
                id=self._hex(64),
                parent_id=root,
                started_at=self._tick(),
                ended_at=self._tick(),
                tool=chance.choice(tools),
                arguments=Arguments(chance.getrandbits(63)),
                result=size,
            )
        ended = self._tick()
        outcome = "resolved" if chance.random() < 0.7 else "failed"
        yield TaskEvent(
            **common, id=root, started_at=began, ended_at=ended, decided_at=ended, outcome=outcome
        )

    def tasks(self, count: int) -> list[Record]:
        return [record for _ in range(count) for record in self.task()]

    def _hex(self, bits: int) -> str:
        return f"{self._chance.getrandbits(bits):0{bits // 4}x}"

    def _tick(self) -> int:
        self._now += self._chance.randrange(10**6, 10**9)
        return self._now
