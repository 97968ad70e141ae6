"""An agent that really applies each policy, and a provider that really caches prefixes of tokens.

Neither shares code with the replay engine. The provider sees only each request's tokens and the time.
"""

import json
import random
import re

from runs import MEASURER, SECOND, START, orders

from toolscope.measure.tsv import to_tsv
from toolscope.records import Held, ModelCall, ToolCall

MODEL = "claude-sonnet-4-5"
FRESH, READ, WRITE, OUTPUT = 3.0, 0.3, {"5m": 3.75, "1h": 6.0}, 15.0  # its listed dollars per million
LIFETIME = {"5m": 300, "1h": 3600}
_WORDS = ["cat", "dog", "red", "sun", "map", "box", "tea", "ice", "run", "key", "old", "new"]


def prose(chance, tokens):
    """Text with one token for each word."""
    return "".join(f" {word}" for word in chance.choices(_WORDS, k=tokens))


def tokens_of(role, text):
    """Seven tokens frame a message. Rows of data are stood for by as many tokens as they count."""
    words = text.split() if re.fullmatch("[a-z ]*", text) else [text] * MEASURER.count(text)
    return ["<", role, "|", "|", ">", *words, "<", "/>"]


def shared_prefix(one, other):
    differing = (at for at, (mine, theirs) in enumerate(zip(one, other, strict=False)) if mine != theirs)
    return next(differing, min(len(one), len(other)))


class PrefixCache:
    """Holds recent requests. A new one reads the longest prefix that it shares with any of them."""

    def __init__(self, lifetime, block=1):
        self.lifetime, self.block, self._held = lifetime, block, []

    def read(self, tokens, now=0):
        live = [(held, at) for held, at in self._held[-2:] if now - at <= self.lifetime]
        self._held = [*live, (tokens, now)]
        shared = max((shared_prefix(held, tokens) for held, _ in live), default=0)
        return shared // self.block * self.block


class Agent:
    """Takes the same steps under every policy, and keeps its records and what it really paid for input."""

    def __init__(self, *, cache="5m", automatic=False, visible=False, seed=1, task_id="t", **policy):
        """An `automatic` cache works in blocks and reports no writes. `visible` records what requests held."""
        self.cache, self.automatic, self.visible, self.policy = cache, automatic, visible, policy
        self.provider = PrefixCache(LIFETIME[cache], 128 if automatic else 1) if cache else None
        self.chance, self.task_id = random.Random(seed), task_id
        self.history = [self._message("system", prose(self.chance, 1500))]
        self.records, self.now, self.input_tokens, self.usd = [], 0, 0, 0.0

    def run(self, steps=40, pauses=None):
        for step in range(steps):
            self.now += (pauses or {}).get(step, 5)
            self._mask()
            self._compact()
            reply = prose(self.chance, self.chance.randint(20, 120))
            self._send(self.history, reply)
            self.history.append(self._message("assistant", reply))
            for at in range(self.chance.choice([1, 1, 1, 2, 3])):
                self._call_tool(f"call-{step}-{at}")
        return self

    def _message(self, role, text, call_id=""):
        held = Held(call_id, MEASURER.result(text)) if call_id else None
        return {"tokens": tokens_of(role, text), "held": held, "masked": False}

    def _size(self):
        return sum(len(message["tokens"]) for message in self.history)

    def _call_tool(self, call_id):
        if self.chance.random() < 0.25:
            tool, rows = (
                "list_rows",
                orders(self.chance.randint(20, 60), self.chance.randrange(999), note="none"),
            )
            if self.policy.get("drop"):
                rows = [{key: value for key, value in row.items() if key != "note"} for row in rows]
            text = to_tsv(rows, list(rows[0])) if self.policy.get("tsv") else json.dumps(rows)
        else:
            tool, text = "read", prose(self.chance, int(self.chance.lognormvariate(5.8, 0.9)) + 1)
        cap = self.policy.get("cap") or (tool == "read" and self.policy.get("read_cap"))
        if cap and MEASURER.count(text) > cap:
            text = prose(random.Random(call_id), cap)
        self.history.append(self._message("tool", text, call_id))
        self._record(ToolCall, tool=tool, call_id=call_id, result=self.history[-1]["held"].size)

    def _mask(self):
        keep = self.policy.get("mask")
        whole = [message for message in self.history if message["held"] and not message["masked"]]
        if keep is None or len(whole) < keep + self.policy.get("every", 1):
            return
        if self._size() > self.policy.get("over", 0):
            for message in whole[: len(whole) - keep]:
                message.update(self._message("tool", " gone" * 10, message["held"].call_id), masked=True)

    def _compact(self):
        if self._size() > self.policy.get("compact", float("inf")):
            summary = prose(random.Random(self.now), self.policy["summary"])
            request = self._message("user", " sum up all of the work so far")
            self._send([*self.history, request], summary)
            self.usd += self.policy["summary"] * OUTPUT / 1e6
            self.history[1:] = [self._message("user", summary)]

    def _send(self, messages, reply):
        tokens = [token for message in messages for token in message["tokens"]]
        read = self.provider.read(tokens, self.now) if self.provider else 0
        written = len(tokens) - read if self.provider and not self.automatic else 0
        self.input_tokens += len(tokens)
        self.usd += (
            read * READ + written * WRITE.get(self.cache, 0) + (len(tokens) - read - written) * FRESH
        ) / 1e6
        self._record(
            ModelCall,
            model=MODEL,
            input_tokens=len(tokens),
            output_tokens=len(reply.split()),
            cache_read_tokens=read,
            cache_write_tokens=None if self.automatic else written,
            cache_write_1h_tokens=written if self.cache == "1h" else None,
            held=tuple(message["held"] for message in messages if message["held"]) if self.visible else None,
        )

    def _record(self, kind, **fields):
        started_at = START + self.now * SECOND + len(self.records) * 1000
        self.records.append(
            kind(id=str(len(self.records)), task_id=self.task_id, started_at=started_at, **fields)
        )
