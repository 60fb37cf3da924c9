"""What a call costs on each engine, and what more cores would carry: python -m benchmarks.scale

Gateways on SQLite and on PostgreSQL take turns in short rounds, and the CPU time of each part is
counted. Then many writers append to one audit log whose commits are slowed down, which shows on few
cores whether they wait for each other. The estimate multiplies those figures.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

import psutil
import psycopg
import uvloop

from benchmarks.engines import ECHO, cpu_seconds
from benchmarks.gateway import CONNECTIONS, timed
from benchmarks.load import Connection
from tests.support.cluster import Cluster
from tests.support.gateway import served
from vagus.config.secrets import Secrets
from vagus.store.audit import Intent
from vagus.store.database import execute
from vagus.store.store import Store

PLAIN, KEYED = "SQLite, no keys", "PostgreSQL, keys"
SPREAD, LIMITED = "The same, in one of `--processes 2`", "PostgreSQL, keys, a rate limit in Valkey"
CORES, REPLICAS = 16, 10
COMMIT_SECONDS = 2  # for which the simulation holds each batch's chain
BATCH = 16  # calls, each of two records
INTENT = Intent(
    "load", "tool", "echo__echo", {"text": "12 3456"}, "allow", "default", server="echo"
)


async def start_gateway(exits, cluster, home, name):
    """Its processes, and connections to it."""
    folder, deployment = Path(tempfile.mkdtemp(dir=home)), cluster.deployment()
    settings, key = {"store": f"sqlite:///{folder}/vagus.db"}, None
    if name != PLAIN:
        settings = {"store": deployment["store"], "gateway": {"auth": "keys"}}
        async with await Store.open(settings["store"], Secrets()) as store:
            key = await store.keys.add("load")
    if name == LIMITED:
        settings["cluster"] = {each: deployment["cluster"][each] for each in ("valkey", "name")}
        settings["policy"] = {"limits": [{"tool": "*", "rate": "1000000/minute"}]}
    flags = ("--processes", "2") if name == SPREAD else ()
    gateway = exits.enter_context(served(folder, *flags, mcpServers=ECHO, **settings))
    port = int(gateway.url.rpartition(":")[2])
    connections = [
        await Connection.open(port, "echo__echo", newest=False, key=key) for _ in range(CONNECTIONS)
    ]
    return psutil.Process(gateway.pid).children() if flags else [gateway], connections


async def gateways(cluster, home, names, seconds, rounds):
    """For each setup, its calls a second in each round, and the CPU seconds of a call by part."""
    rates, used, calls = (
        {name: [] for name in names},
        {name: Counter() for name in names},
        Counter(),
    )
    with ExitStack() as exits:
        started = {name: await start_gateway(exits, cluster, home, name) for name in names}
        for _, connections in started.values():
            await timed(connections, seconds / 2)  # to warm up
        for name, (processes, connections) in list(started.items()) * rounds:
            before, began = cpu_seconds(cluster, processes), time.perf_counter()
            count = len(await timed(connections, seconds))
            rates[name].append(count / (time.perf_counter() - began))
            used[name] += cpu_seconds(cluster, processes) - before
            calls[name] += count
        for connection in (each for _, connections in started.values() for each in connections):
            await connection.close()
    costs = {
        name: {part: each / calls[name] for part, each in used[name].items()} for name in names
    }
    return rates, costs


async def write_calls(store, batches):
    for _ in range(batches):
        tickets = await asyncio.gather(*(store.audit.record_intent(INTENT) for _ in range(BATCH)))
        await asyncio.gather(*(store.audit.record_outcome(each, "ok") for each in tickets))


async def writers(cluster, count, batches):
    """What `count` writers carry, against what they would if none ever waited for another.

    Then, at full speed among all their chains, what a call costs PostgreSQL.
    """
    url = cluster.deployment()["store"]
    async with AsyncExitStack() as exits:
        stores = [
            await exits.enter_async_context(await Store.open(url, Secrets())) for _ in range(count)
        ]
        for statement in (
            "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql"
            f" AS 'BEGIN PERFORM pg_sleep({COMMIT_SECONDS}); RETURN NULL; END'",
            "CREATE TRIGGER slow AFTER UPDATE ON audit_head EXECUTE FUNCTION pause()",
        ):
            await execute(stores[0].database, "sync", statement)
        await asyncio.gather(*(write_calls(store, 1) for store in stores))  # to begin the chains
        began, waits = time.perf_counter(), 0
        writing = asyncio.gather(*(write_calls(store, 2) for store in stores))
        while not (await asyncio.wait([writing], timeout=0.3))[0]:
            waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype <> 'extend'"
            waits += len(await execute(stores[0].database, "look", waiting))
        await writing
        share = 4 * COMMIT_SECONDS / (time.perf_counter() - began)

        await execute(stores[0].database, "sync", "DROP TRIGGER slow ON audit_head")
        some, before = stores[:CORES], cpu_seconds(cluster, [])
        each = max(batches // len(some), 1)
        await asyncio.gather(*(write_calls(store, each) for store in some))
        cost = (cpu_seconds(cluster, []) - before)["postgres"] / (len(some) * each * BATCH)
        if problem := (await stores[0].audit.verify()).problem:
            raise RuntimeError(problem)
        [(chains,)] = await execute(stores[0].database, "look", "SELECT COUNT(*) FROM audit_head")
    return chains, share, waits, cost


async def log_costs(cluster, home, batches):
    """For one call: the bytes that it leaves, and the seconds of the work that one process does."""

    async def seconds_of(work):
        began = time.perf_counter()
        await work
        return (time.perf_counter() - began) / (batches * BATCH)

    async def follow(cursor=""):
        while (page := await store.feed.read(cursor)).records:
            cursor = page.cursor

    async with await Store.open(f"sqlite:///{home}/alone.db", Secrets()) as store:
        costs = {"sqlite": await seconds_of(write_calls(store, batches))}
    sizes = "SELECT (pg_current_wal_lsn() - '0/0')::bigint, pg_total_relation_size('audit')"
    async with await Store.open(cluster.deployment()["store"], Secrets()) as store:
        [before] = await execute(store.database, "look", sizes)
        await write_calls(store, batches)
        [after] = await execute(store.database, "look", sizes)
        for name, old, new in zip(("wal", "table"), before, after, strict=True):
            costs[name] = (new - old) / (batches * BATCH)
        costs["counting"] = await seconds_of(store.usage.count_calls())
        costs["following"] = await seconds_of(follow())
        costs["verifying"] = await seconds_of(store.audit.verify())
    return costs


def print_table(*rows):
    print()
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(map(str, row)), "|")


def about(number):
    return f"{float(f'{number:.2g}'):,.0f}"


def print_estimate(costs, postgres, log):
    vagus, valkey = costs[SPREAD]["vagus"], costs[LIMITED]["valkey"]
    most = REPLICAS * CORES / vagus
    print_table(
        ("Estimate", "Calls/s"),
        ("One caller", about(1 / vagus)),
        (f"{CORES} cores, with SQLite", about(min(CORES / vagus, 1 / log["sqlite"]))),
        (f"{CORES} cores that PostgreSQL shares", about(CORES / (vagus + postgres))),
        (f"{CORES} cores, with PostgreSQL elsewhere", about(CORES / vagus)),
        (f"{REPLICAS} such replicas, by their cores alone", about(most)),
    )
    print_table(
        ("What all replicas share", "Keeps up with, in calls/s"),
        ("Valkey, for the calls under a `rate` limit", about(1 / valkey)),
        ("The one process that feeds the collector", about(1 / log["following"])),
        ("The one process that counts usage", about(1 / log["counting"])),
        ("`audit verify`, which pruning runs first", about(1 / log["verifying"])),
        ("PostgreSQL, on 64 cores", about(64 / postgres)),
        ("Its write-ahead log, at 200 MB/s", about(200e6 / log["wal"])),
        ("Its tables, growing by 1 TB a day", about(1e12 / 86_400 / log["table"])),
    )


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="of each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--writers", type=int, nargs="+", default=[1, CORES, REPLICAS * CORES])
    parser.add_argument("--batches", type=int, default=1000, help="written at full speed")
    options = parser.parse_args()
    with Cluster("postgres", "valkey") as cluster, tempfile.TemporaryDirectory() as home:
        os.environ["VAGUS_HOME"] = home
        with psycopg.connect(cluster.deployment()["store"], autocommit=True) as connection:
            connection.execute(
                f"ALTER SYSTEM SET max_connections = {100 + 3 * max(options.writers)}"
            )
        with cluster.without("postgres"):
            pass

        names = (PLAIN, KEYED, SPREAD, LIMITED)
        rates, costs = await gateways(cluster, home, names, options.seconds, options.rounds)
        rows = [("Setup", "Calls/s", "Of the first", "Vagus CPU", "PostgreSQL CPU", "Valkey CPU")]
        for name in names:
            ratios = (ours / plain for ours, plain in zip(rates[name], rates[PLAIN], strict=True))
            parts = {"vagus": True, "postgres": name != PLAIN, "valkey": name == LIMITED}
            times = (f"{costs[name][it] * 1e6:.0f} µs" if on else "" for it, on in parts.items())
            rate, ratio = statistics.median(rates[name]), statistics.median(ratios)
            rows.append((name, f"{rate:,.0f}", f"{ratio:.2f}", *times))
        print_table(*rows)

        rows = [("Writers", "Chains", "Of the rate with no waiting", "Seen waiting for a lock")]
        for count in options.writers:
            chains, share, waits, postgres = await writers(cluster, count, options.batches)
            rows.append((count, chains, f"{share:.0%}", waits))
        print_table(*rows)
        print(f"\nPostgreSQL's CPU for a call, among {chains} chains: {postgres * 1e6:.0f} µs")

        postgres = max(postgres, costs[KEYED]["postgres"])
        print_estimate(costs, postgres, await log_costs(cluster, home, options.batches))


if __name__ == "__main__":
    uvloop.run(main())
