"""What long work costs, with a scripted model in process and the real hub, guard and store.

python -m benchmarks.long_work
"""

import asyncio
import json
import os
import statistics
import tempfile
import time

from tests.support.runs import rig
from tests.support.scripted_model import call
from vagus import Tool
from vagus.agent import plans
from vagus.agent.context import tokens
from vagus.models.model import ToolReturn

ROWS = 200


async def side_by_side():
    async def work() -> str:
        await asyncio.sleep(1)
        return "done"

    def model(request):
        if plans.PLANNER_PROMPT in request.instructions:
            return json.dumps({"steps": [{"id": name, "task": "Work."} for name in "abcd"]})
        return call("work") if len(request.history) == 1 else "Done."

    async with rig(model, tools=[work]) as r:
        began = time.perf_counter()
        assert (await r.run(plan=True)).status == "done"
        seconds = time.perf_counter() - began
    print(f"Four 1-second steps: {seconds:.2f} s, {seconds / 4:.0%} of their serial time")


async def code_mode():
    def order_ids() -> list[int]:
        return list(range(1000, 1000 + ROWS))

    def order(id: int) -> dict:
        """One order."""
        return {"id": id, "customer": f"C-{id * 7}", "status": "shipped", "total": id % 97}

    async def tokens_of(script):
        tools = [Tool(order_ids, read_only=True), Tool(order, read_only=True)]
        async with rig([*script, "The total is 9,466."], tools=tools) as r:
            assert (await r.run("What do all orders total?", max_steps=1000)).status == "done"
        assert not any(each.is_error for each in r.returns())
        return sum(
            tokens.count(request.instructions)
            + sum(map(tokens.count_tool, request.tools))
            + sum(map(tokens.count_message, request.history))
            for request in r.requests
        )

    each = [call("order", id=number) for number in order_ids()]
    coded = await tokens_of(
        [call("run_code", code="sum(order(id=n)['total'] for n in order_ids())")]
    )
    for name, script in (("one call a reply", each), ("all calls in one reply", [each])):
        plain = await tokens_of([call("order_ids"), *script])
        saved = 1 - coded / plain
        print(f"{ROWS} rows: {coded:,} tokens in code, {plain:,} with {name}: {saved:.1%} fewer")


async def step_cost():
    def touch(number: int) -> str:
        return f"touched {number}"

    clock = []

    def model(request):
        clock.append((time.perf_counter(), time.process_time()))
        r.requests.clear()
        assert len(clock) == 1 or isinstance(request.history[-1], ToolReturn)
        return call("touch", number=len(clock)) if len(clock) <= 1000 else "Done."

    async with rig(model, tools=[touch], context_tokens=1_000_000) as r:
        assert (await r.run(max_steps=2000)).status == "done"
    for end in (100, 1000):
        steps = range(end - 49, end + 1)
        wall, cpu = (
            1000 * statistics.median(clock[n][kind] - clock[n - 1][kind] for n in steps)
            for kind in (0, 1)
        )
        print(f"An acting step, median of the 50 up to step {end}: {wall:.2f} ms, {cpu:.2f} of CPU")


async def main():
    for measure in (side_by_side, code_mode, step_cost):
        await measure()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["VAGUS_HOME"] = home
        asyncio.run(main())
