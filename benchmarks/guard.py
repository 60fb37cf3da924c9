"""What the guard and the audit log add to a call, and how the store reads when it is large.

    python -m benchmarks.guard [--store URL]

A store that is named must be empty: it is filled with 100,000 calls and 100,000 runs.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from datetime import timedelta

from vagus.config.policy import Limit, Policy, Rule
from vagus.config.servers import Command, ServerConfig
from vagus.config.settings import Config
from vagus.guard.caller import Caller
from vagus.guard.guard import Guard
from vagus.guard.taint import TaintTracker
from vagus.sources.primitive import primitive_of
from vagus.store.audit import Intent
from vagus.store.calls import Filter
from vagus.store.journal import RunRecord
from vagus.store.store import Store

RECORDS = 100_000
CALLER = Caller(name="ann", groups=("sales",))
ARGUMENTS = {"to": "bob@example.com", "text": "Hello"}
INTENT = Intent("ann", "tool", "crm__send", ARGUMENTS, "allow", "policy.rules[0] (allow crm__*)")


def primitive(name, **options):
    server = ServerConfig(name="crm", endpoint=Command(command="none", cwd="."), **options)
    return primitive_of(server, "tool", name, {"name": name})


def rules():
    """200, of which 100 name the tool that is called, and 50 have a `when` for other tools."""
    for number in range(50):
        yield Rule(tool="crm__*", action="allow")
        yield Rule(tool="*", who=(f"group:team{number}",), action="deny")
        yield Rule(tool=f"*__delete{number}*", action="ask")
        yield Rule(tool=f"mail{number}__*", when="args.text == ''", action="deny")


async def report(name, work, *, batch=1, batches=9, calls=1):
    """The median over batches, of the time for each call."""
    times = []
    for _ in range(batches):
        start = time.perf_counter()
        for _ in range(batch):
            await work()
        times.append((time.perf_counter() - start) / batch / calls * 1e6)
    median = statistics.median(times)
    figure = f"{median:8.1f} µs" if median < 1000 else f"{median / 1000:8.1f} ms"
    print(f"{figure}  {name}", flush=True)


async def measure_guard(store):
    send, taint = primitive("send"), TaintTracker()
    taint.user_said("Write to bob@example.com")
    taint.observed(primitive("read", outside=True), {}, "Some page. " * 1000, True)
    matching = Rule(tool="crm__send", when="args.text == ''", action="deny")
    limits = (Limit(rate="1000000/second", concurrent=10),)
    for name, policy, run in [
        ("guard, 200 rules", Policy(rules=(*rules(),)), None),
        ("  and a matching `when`", Policy(rules=(*rules(), matching)), None),
        ("  and a rate limit", Policy(rules=(*rules(),), limits=limits), None),
        ("  in a run that has read outside content", Policy(rules=(*rules(),)), taint),
    ]:
        guard = await Guard.open(Config(policy=policy), store)

        async def call(guard=guard, run=run):
            assert guard.is_visible(CALLER, send)
            assert (await guard.decide(CALLER, send, ARGUMENTS, run)).action == "allow"
            if release := await guard.admit(CALLER, send):
                release()

        await report(name, call, batch=100, batches=99)
        await guard.close()


async def measure_store(store):
    audit, journal = store.audit, store.journal

    async def call():
        await audit.record_outcome(await audit.record_intent(INTENT), "ok")

    async def calls():
        await asyncio.gather(*(call() for _ in range(32)))

    await report("audit log, one call at a time", call, batch=10, batches=99)
    await report("  for each of 32 at once", calls, calls=32, batches=RECORDS // 32)
    for number in range(RECORDS):
        await journal.create(RunRecord(id=f"{number:06}", caller=f"user{number % 100}"))

    print(f"With {RECORDS:,} calls and as many runs:")
    await report("latest page of calls", audit.page)
    await report("oldest page of calls", lambda: audit.page(before=100))
    await report("filter that matches no caller", lambda: audit.page(Filter(caller="nobody")))
    await report("filter that matches no outcome", lambda: audit.page(Filter(outcome="error")))
    await report("totals for a chart", lambda: audit.periods(Filter(), timedelta(minutes=1)))
    await report("latest page of runs", journal.runs)
    await report("one caller's old runs", lambda: journal.runs(caller="user7", before="010000"))
    await report("verifying the chain", audit.verify, batches=1)


async def main(url):
    async with await Store.open(url, Config().secrets) as store:
        if await store.audit.page() or await store.journal.runs():
            raise SystemExit("That store is in use. Name an empty one.")
        await measure_guard(store)
        await measure_store(store)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--store", help="default: SQLite in a temporary folder")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args().store or f"sqlite:///{folder}/vagus.db"))
