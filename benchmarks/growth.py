"""What ten times the tools, servers and stored runs cost: python -m benchmarks.growth

Each figure is the median time of a whole command, with warm caches.
"""

import asyncio
import os
import tempfile
from pathlib import Path

from benchmarks.hosts import ANSWER, medians, script, vagus_config
from benchmarks.peers import ECHO_SERVER, VAGUS
from tests.support.scripted_model import ScriptedServer
from vagus import events
from vagus.config.secrets import Secrets
from vagus.store.journal import RunRecord
from vagus.store.store import Store

ROUNDS = 5


def seconds(*, tools: int = 1, servers: int = 1, steps: int = 1, stored_runs: int = 0) -> float:
    """Launch to answer, for a run that calls one tool of one server."""
    with tempfile.TemporaryDirectory() as name, ScriptedServer(script(steps)) as model:
        folder = Path(name)
        os.environ["VAGUS_HOME"] = str(folder / "home")
        asyncio.run(_store_runs(stored_runs))
        echo = {"command": ECHO_SERVER[0], "args": [*ECHO_SERVER[1:], str(tools)]}
        entries = {f"server{index}": echo for index in range(servers)}
        config = vagus_config(folder, model.config, mcpServers=entries, toolSearch="off")
        command = [VAGUS, "run", "Echo.", "--config", config, "--max-steps", "10000"]
        return medians({"vagus": command}, folder, ROUNDS)["vagus"]


async def _store_runs(count: int) -> None:
    store = await Store.open(None, Secrets())
    for _ in range(count):
        run = RunRecord()
        await store.journal.create(run)
        finished = events.RunFinished(run.id, "done", ANSWER)
        await store.journal.append(run.id, [events.UserMessage("Echo."), finished])
    await store.close()


def main() -> None:
    for what, few in {"tools": 10, "servers": 10, "steps": 20, "stored_runs": 2_000}.items():
        small, large = seconds(**{what: few}), seconds(**{what: few * 10})
        print(f"{what:12}{few:6}: {small:.2f} s {few * 10:7}: {large:.2f} s  x{large / small:.2f}")


if __name__ == "__main__":
    main()
