"""A looping agent raises an alert, and stops long before its step limit.

    python examples/loop_alert.py [ALERT_URL]...

The model is scripted: it wants order 180, which the tool always cuts off, so it asks again.
"""

import json
import sys
import tempfile
import threading
import time

import toolscope

STEP_LIMIT = 25
looping = threading.Event()


def on_alert(alert):
    print(f"\n{alert.text}\n")
    if alert.kind == "loop":
        looping.set()


@toolscope.tool
def list_orders(status: str) -> str:
    orders = [{"id": number, "status": status, "total": 20 + number % 70} for number in range(1, 201)]
    return json.dumps(orders)[:4000]


def run_agent(task):
    history_tokens = 300
    for step in range(1, STEP_LIMIT + 1):
        time.sleep(0.5)  # the model thinks
        if looping.is_set():
            print(f"Stopped by the alert at step {step} of {STEP_LIMIT}.")
            return task.fail()
        toolscope.model_call(model="scripted", input_tokens=history_tokens, output_tokens=20)
        print(f"step {step}: list_orders('paid')")
        history_tokens += 20 + len(list_orders("paid")) * 2 // 5
    task.fail(step_limit=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        toolscope.init(store=store, alerts=[on_alert, *sys.argv[1:]])
        with toolscope.task("find-order-180") as task:
            run_agent(task)
        toolscope.flush()
