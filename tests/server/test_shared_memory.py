"""Workers remember what any of them has measured, and never get a wrong value."""

import json
import multiprocessing
import time

from hypothesis import given
from hypothesis import strategies as st

from toolscope.measure import Measurer, identity_hash, names
from toolscope.server.shared_memory import SharedMemory, allocate


def test_a_result_that_one_worker_measured_is_not_counted_by_another(measurer, monkeypatch):
    buffers = allocate(2, 2**16, 2**12)
    first, second = (Measurer(measurer.settings, memory=SharedMemory(buffers, n)) for n in range(2))

    rows = json.dumps([{"id": number, "city": "Graz"} for number in range(50)])

    def measure(worker):
        return worker.text(rows), worker.arguments({"page": 2}, "find"), worker.definition({"name": "f"})

    assert measure(first) == measure(measurer)
    monkeypatch.setattr(second, "tokenizer", None)
    assert measure(second) == measure(measurer)


def test_a_worker_can_spell_the_field_names_in_what_it_remembers(measurer, monkeypatch):
    buffers, rows = allocate(2, 2**16, 2**12), json.dumps([{"zxqv": number} for number in range(50)])
    for number in range(2):
        monkeypatch.setattr(names, "_candidates", {})  # as in a process of its own
        (field,) = Measurer(measurer.settings, memory=SharedMemory(buffers, number)).text(rows).shape.fields
        assert names.candidate(field.name).spelling == "zxqv"


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 12), st.binary(max_size=120)), max_size=40))
def test_a_value_is_the_latest_of_its_key_or_forgotten(writes):
    buffers = allocate(3, 300, 5)
    workers, stored = [SharedMemory(buffers, number) for number in range(3)], {}
    for writer, key, value in writes:
        workers[writer].put(key, value)
        if len(value) <= 90:  # with its checksum and length, it fits a worker's part
            stored[key] = value
            assert workers[writer - 1].get(key, bytes) == value
        assert all(workers[0].get(key, bytes) in (None, stored.get(key)) for key in range(1, 13))


def test_a_value_that_cannot_be_encoded_is_forgotten():
    memory = SharedMemory(allocate(1, 300, 5), 0)
    memory.put(1, "\ud83d")
    assert memory.get(1, str) is None


def value_of(key):
    return str(key) * (key % 97)


def write_for_ever(buffers, keys):
    memory = SharedMemory(buffers, 1)
    while True:
        for key in keys:
            memory.put(key, value_of(key))


def test_reading_while_another_process_writes_gives_whole_values():
    buffers, keys = allocate(2, 20_000, 16), [identity_hash(str(number)) for number in range(50)]
    writer = multiprocessing.get_context("spawn").Process(target=write_for_ever, args=(buffers, keys))
    writer.start()
    memory, found, deadline = SharedMemory(buffers, 0), 0, time.monotonic() + 60
    try:
        while found < 20_000 and time.monotonic() < deadline:
            for key in keys:
                if (value := memory.get(key, str)) is not None:
                    assert value == value_of(key)
                    found += 1
    finally:
        writer.kill()
        writer.join()
    assert found >= 20_000
