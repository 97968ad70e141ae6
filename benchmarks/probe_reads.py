"""Times the Python API and each dashboard page, once their modules are loaded and with no answer remembered."""

import json
import logging
import os
import time
from pathlib import Path

import streamlit as st
from harness import forget_replays
from streamlit.testing.v1 import AppTest

import toolscope


def draw(path):
    import streamlit as st
    from toolscope.dashboard import shell

    shell.show(path, st.container())


def page(path, **parameters):
    def work():
        st.cache_resource.clear()
        app = AppTest.from_function(draw, args=(path,), default_timeout=600)
        app.query_params.update(parameters)
        if app.run().exception:
            raise SystemExit(app.exception[0].message)

    return work


def timed(work):
    forget_replays(Path(os.environ["TOOLSCOPE_STORE"]))
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def reads():
    store = toolscope.connect()
    (task,) = store.sql("SELECT variant, task_id FROM tasks ORDER BY tool_calls DESC LIMIT 1")
    (tool,) = store.sql("SELECT tool FROM tool_calls GROUP BY tool ORDER BY count(*) DESC LIMIT 1")
    return {
        "API: `report()`": store.report,
        "API: `diff()`": lambda: store.diff("v1", "v2"),
        "API: `replay()`": store.replay,
        "API: `sql()`": lambda: store.sql("SELECT tool, sum(tokens) FROM tool_calls GROUP BY tool"),
        "API: `df()`": lambda: store.df("SELECT * FROM tool_calls"),
        "Page: Overview": page(""),
        "Page: Tools": page("tools"),
        "Page: one tool": page("tools", tool=tool["tool"]),
        "Page: Tasks": page("tasks"),
        "Page: the longest task": page("tasks", task=task["task_id"], task_variant=task["variant"]),
        "Page: Replay": page("replay"),
        "Page: Loops": page("loops"),
        "Page: Compare": page("compare", a="v1", b="v2"),
    }


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Streamlit warns that no browser is there
    listed = reads()
    for loads_modules in ("Page: the longest task", "API: `df()`"):
        listed[loads_modules]()
    print(json.dumps({name: timed(work) for name, work in listed.items()}))
