"""Made-up Claude Code sessions that differ as real ones do: in length, model, tools, loops, cuts and caching."""

import json
import random
import sysconfig
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

from workload import rows_json

_MODELS = ("claude-opus-4-6", "claude-sonnet-4-5", "claude-haiku-4-5")
_COMMANDS = ("git diff", "git log", "pytest -q", "npm test", "ls -la", "docker ps", "cargo build")
_OPENING_TOKENS = 12_000
_COMPACT_ABOVE = 160_000
_CUT_CHARS = 30_000


class Sessions:
    def __init__(self, seed):
        self._chance = random.Random(seed)
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self._code = "".join(path.read_text("utf-8", "replace") for path in sources)

    def write(self, folder, calls):
        """Writes sessions with this many tool and model calls in all, and returns their ids."""
        folder.mkdir(parents=True)
        sessions, left = [], calls // 2
        while left:
            steps = min(left, 400, 2 + int(self._chance.lognormvariate(3, 1)))
            sessions.append(session := self._uuid())
            now, parent = datetime.now(timezone.utc) - timedelta(days=self._chance.uniform(1, 28)), None
            with open(folder / f"{session}.jsonl", "w") as file:
                for row in self._rows(steps):
                    now += timedelta(seconds=self._chance.expovariate(0.2))
                    row |= {"sessionId": session, "parentUuid": parent, "timestamp": now.isoformat()}
                    parent = row["uuid"] = self._uuid()
                    print(json.dumps(row), file=file)
            left -= steps
        return sessions

    def _rows(self, steps):
        chance = self._chance
        model, cached, tokens, call = chance.choice(_MODELS), 0, _OPENING_TOKENS, self._call()
        loop_from = chance.randrange(4 * steps)
        yield _row("user", self._text(300))
        for step in range(steps):
            tool, arguments, result = call = call if loop_from <= step < loop_from + 6 else self._call()
            if tokens > _COMPACT_ABOVE:
                yield {"type": "system", "subtype": "compact_boundary"}
                cached, tokens = _OPENING_TOKENS, 2 * _OPENING_TOKENS
            read, output = 0 if chance.random() < 0.02 else cached, chance.randrange(60, 400)
            usage = {
                "input_tokens": 3,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": tokens - read,
                "output_tokens": output,
            }
            call_id = f"toolu_{self._uuid()}"
            asks = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
            says = {"type": "text", "text": self._text(150)}
            yield _row("assistant", [says, asks], id=f"msg_{self._uuid()}", model=model, usage=usage)
            yield _row("user", [{"type": "tool_result", "tool_use_id": call_id, "content": result}])
            cached, tokens = tokens, tokens + output + len(result) // 3

    def _call(self):
        chance = self._chance
        chars, number, kind = int(chance.lognormvariate(7, 1.3)), chance.randrange(300), chance.random()
        if kind < 0.25:
            rows = json.loads(rows_json(min(chars, _CUT_CHARS), chance))
            return (
                f"mcp__shop__list_{number % 30}",
                {"page": number},
                json.dumps(rows, indent=number % 3 or None),
            )
        text = self._text(min(chars, _CUT_CHARS)) + ("\n[output truncated]" if chars > _CUT_CHARS else "")
        if kind < 0.55:
            return "Read", {"file_path": f"/src/module_{number}.py"}, text
        if kind < 0.85:
            return "Bash", {"command": f"{chance.choice(_COMMANDS)} {number}"}, text
        return "Edit", {"file_path": f"/src/module_{number}.py", "new_string": text[:400]}, "It is updated."

    def _text(self, chars):
        start = self._chance.randrange(len(self._code) - chars)
        return self._code[start : start + chars]

    def _uuid(self):
        return str(uuid.UUID(int=self._chance.getrandbits(128)))


def _row(role, content, **more):
    return {"type": role, "isSidechain": False, "message": {"role": role, "content": content, **more}}
