"""Whatever a harness does to its history, the next call holds what a plain list would."""

import json
import random

import pytest

from toolscope.readers import Source, ToolRequest, ToolResult, Transcript
from toolscope.records import ToolCall
from toolscope.sources.logs import read_file


@pytest.mark.parametrize("seed", range(20))
def test_marks_keep_what_they_held_through_rewinds_clearing_and_summaries(seed, measurer, tmp_path):
    chance = random.Random(seed)
    transcript = Transcript(Source(tmp_path, measurer), "task", at=1)
    held, points, after = [], [], {}
    for step in range(60):
        points.append((transcript.mark, held))
        action = chance.choice(["result"] * 4 + ["rewind", "drop", "compact"])
        if action == "result":
            transcript.add(ToolRequest(f"{step:02}", "read", {}))
            transcript.add(ToolResult(f"{step:02}", "text"))
            held, after[f"{step:02}"] = [*held, f"{step:02}"], transcript.mark
        elif action == "rewind":
            mark, held = chance.choice(points)
            transcript.rewind(mark)
        elif action == "drop":
            gone = chance.sample(sorted(after), min(2, len(after)))
            transcript.drop(after[name] for name in gone)
            held = [name for name in held if name not in gone]
        elif held:
            last = chance.choice(held)
            transcript.compact(keep_after=after[last])
            held = [name for name in held if name > last]
        transcript.inherit()
        assert [one.call_id for one in transcript.model_call({}).held or ()] == held


def test_a_call_is_placed_in_the_file_that_holds_its_result(measurer, tmp_path):
    call = {"tool_call_id": "c1", "tool_name": "read", "timestamp": "2026-01-01T00:00:00"}
    events = [
        {**call, "id": "a", "source": "agent", "kind": "ActionEvent", "action": {"path": "a.py"}},
        {
            **call,
            "id": "b",
            "source": "environment",
            "kind": "ObservationEvent",
            "observation": {"text": "x"},
        },
        {**call, "id": "c", "source": "user", "kind": "PauseEvent"},
    ]
    (folder := tmp_path / "events").mkdir()
    for number, event in enumerate(events):
        (folder / f"event-{number}.json").write_text(json.dumps(event))
    records = read_file(Source(folder / "event-0.json", measurer))
    assert [one.source for one in records if isinstance(one, ToolCall)] == [f"{folder / 'event-1.json'}:1"]
