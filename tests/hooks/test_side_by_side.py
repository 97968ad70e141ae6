"""Many runs at once, each seen by a hook, by `model_call` and by `@tool`, with no task to keep them apart."""

import asyncio
import json
import random

import openai
import pytest
from scripted_model import Call

import toolscope
from toolscope import hooks

RUNS = 70


@pytest.mark.parametrize("result", ["order {number}", "no such order"])
def test_each_call_counts_once(result, scripted, sql):
    def step(request):
        number = request.body["messages"][0]["content"]
        return "Done." if request.results else Call("look", number=number)

    scripted(step)
    chance = random.Random(0)

    @toolscope.tool
    async def look(number):
        await asyncio.sleep(chance.random() / 5)
        return result.format(number=number)

    async def run(client, number):
        messages = [{"role": "user", "content": str(number)}]
        for _ in range(2):
            toolscope.model_call(
                response := await client.chat.completions.create(model="gpt-5", messages=messages)
            )
            messages.append(reply := response.choices[0].message)
            for call in reply.tool_calls or ():
                answer = await look(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": answer})
            if number % 25 == 0:
                sql("SELECT 1")  # the store takes in runs that are half done

    async def main():
        async with hooks.openai(openai.AsyncOpenAI()) as client:
            await asyncio.gather(*(run(client, number) for number in range(RUNS)))

    asyncio.run(main())
    assert sql("SELECT model_calls, tool_calls, count(*) AS tasks FROM tasks GROUP BY ALL") == [
        {"model_calls": 2, "tool_calls": 1, "tasks": RUNS}
    ]
