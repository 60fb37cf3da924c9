"""Uses a release as a person would, and keeps the home: for `scripts.release_record`.

Only commands and routes are used, so an earlier release can be recorded from its own install:

    python -m scripts.release_homes PATH/TO/bin/vagus
"""

import asyncio
import json
import os
import shutil
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from tests.support.authority import browse_elsewhere
from tests.support.command import NOTES, json_lines, write_config
from tests.support.databases import Postgres
from tests.support.issuer import BOB, OAuthClient, auth_for
from tests.support.sample_home import FIRST_PORTS, TOKEN, SampleHome, sample_home
from tests.support.scripted_model import call
from tests.support.site import Visitor

HOMES = Path(__file__).parents[1] / "tests" / "release" / "homes"
EXIT_PAUSED = 3


class User:
    """Someone who runs one install's `vagus` in a sample home's project."""

    def __init__(self, command: str, sample: SampleHome) -> None:
        self.command, self.sample = command, sample
        self.facts, self.replies = sample.facts, sample.replies

    async def start(self, *words: object, **streams: int) -> asyncio.subprocess.Process:
        environment = {"PATH": os.defpath, "HOME": str(self.sample.root / "cache")}
        return await asyncio.create_subprocess_exec(
            self.command,
            *map(str, words),
            cwd=self.sample.project,
            env=environment | self.sample.environment,
            **{"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE} | streams,
        )

    async def vagus(self, *words: object, status: int = 0) -> str:
        process = await self.start(*words)
        output, errors = await process.communicate()
        if process.returncode != status:
            raise RuntimeError(f"{words} gave {process.returncode}: {(output + errors).decode()}")
        return output.decode()

    async def run(self, name: str, *words: object, status: int = 0) -> None:
        """Start a run, and keep its id among the facts."""
        events = json_lines(await self.vagus(*words, "--json", status=status))
        self.facts[name] = events[0]["run_id"]

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[Visitor]:
        process = await self.start("serve", "--port", self.sample.gateway_port, stderr=DEVNULL)
        try:
            await process.stdout.readline()
            async with aiohttp.ClientSession() as http:
                url = f"http://127.0.0.1:{self.sample.gateway_port}"
                yield Visitor(SimpleNamespace(url=url, http=http), TOKEN)
        finally:
            process.terminate()
            await process.communicate()


async def configure(user: User) -> None:
    """A config of the user's own, a trusted project, a login and a pinned server."""
    sample = user.sample
    crm = {"url": f"http://127.0.0.1:{sample.crm_port}/mcp", "pinned": True}
    write_config(
        sample.home,
        model={"name": "openai-chat:scripted", "baseUrl": "${SAMPLE_MODEL}"},
        mcpServers={"crm": crm, "tables": {"builtin": "tables", "disabled": True}},
        gateway={"auth": auth_for(sample.issuer.url) if user.facts["format"] > 1 else "keys"},
        **({"store": "${SAMPLE_DATABASE}"} if sample.database else {}),
    )
    shutil.copy(NOTES["args"][-1], sample.project)
    notes = {"command": "${SAMPLE_PYTHON}", "args": ["-IS", "notes_server.py"]}
    write_config(sample.project, mcpServers={"notes": notes, "files": {"builtin": "files"}})
    await user.vagus("trust", "--yes")

    login = await user.start("login", "crm", "--no-browser", stdin=PIPE)
    address = await anext(line.decode().strip() async for line in login.stderr if b"//" in line)
    await login.communicate(f"{await browse_elsewhere(address)}\n".encode())
    await user.vagus("trust", "crm", "--yes")


async def leave_runs(user: User) -> None:
    """A finished run and its macro, and runs of each kind that wait for a person."""
    (user.sample.project / "Beijing.txt").write_text("Before.", encoding="utf-8")
    greeting = call(
        "files__write_file", path="Beijing.txt", content="你好, Beijing", overwrite=True
    )
    user.replies += [greeting, "Done."]
    await user.run("done run", "run", "Greet Beijing in Beijing.txt", "--yes")
    await user.vagus("macro", "save", user.facts["done run"], "greet", "--param", "city=Beijing")
    await user.run("paused macro", "macro", "run", "greet", "city=Xian", status=EXIT_PAUSED)

    code = 'notes__add(text="program")\nfiles__write_file(path="program.txt", content="Ran.")'
    user.replies.append(call("run_code", code=code))
    allow = ("--allow", "notes__add")
    await user.run("paused program", "run", "Run a program", *allow, status=EXIT_PAUSED)

    steps = [{"id": "a", "task": "Note it"}, {"id": "b", "task": "Write it", "needs": ["a"]}]
    user.replies += [json.dumps({"steps": steps}), call("notes__add", text="plan"), "Noted."]
    user.replies.append(call("files__write_file", path="plan.txt", content="Planned."))
    await user.run("paused plan", "run", "Follow a plan", "--plan", *allow, status=EXIT_PAUSED)

    user.replies.append(call("notes__wait"))
    killed = await user.start("run", "Wait", "--yes", "--json", stderr=DEVNULL)
    user.facts["killed run"] = json.loads(await killed.stdout.readline())["run_id"]
    await anext(line async for line in killed.stdout if b'"progress"' in line)
    killed.kill()
    await killed.wait()


async def index_documents(user: User) -> None:
    sample = user.sample
    options = {"embeddingModel": {"name": "meanings", "baseUrl": sample.issuer.url}}
    options |= {"store": "${SAMPLE_DATABASE}"} if sample.database else {}
    (sample.project / "documents").mkdir()
    for name, text in {"pets.md": "The cat sleeps.", "交通.md": "火车八点出发。"}.items():
        (sample.project / "documents" / name).write_text(text, encoding="utf-8")
    knowledge = {"builtin": "knowledge", "options": options}
    config = write_config(sample.project / "documents", mcpServers={"knowledge": knowledge})
    await user.vagus("index", "documents/pets.md", "documents/交通.md", "--config", config)


async def serve_a_team(user: User) -> None:
    """A revoked key, and one whose owner has remembered approvals and a paused run."""
    user.facts["key"] = (await user.vagus("keys", "add", "ana", "--group", "staff")).strip()
    user.facts["revoked key"] = (await user.vagus("keys", "add", "gone")).strip()
    await user.vagus("keys", "revoke", "gone")
    async with user.serving() as admin:
        ana = Visitor(admin.served, user.facts["key"])
        for step in (
            call("notes__add", text="ana"),
            call("files__write_file", path="ana.txt", content="Hers."),
        ):
            user.replies += [step, "Done."]
            run = await ana.start()
            await ana.end(run)
            [asked] = await ana.waiting()
            await ana.post(f"approvals/{asked['id']}", approved=True, remember="always")
            await ana.end(run)
        user.replies.append(call("notes__go"))
        user.facts["paused by key"] = await ana.start()
        await ana.end(user.facts["paused by key"])
        if user.facts["format"] > 1:
            await use_format_2(user, admin, ana)


async def use_format_2(user: User, admin: Visitor, ana: Visitor) -> None:
    """What 0.1.0 could not store: settings, accounts, sign-ins, uploads, schedules and so on."""
    url = f"http://127.0.0.1:{user.sample.crm_port}/mcp"
    await admin.send("PUT", "admin/servers/desk", {"url": url, "ownKey": {}})
    await admin.send("PUT", "admin/rules/unsigned", {"tool": "notes__sign", "action": "deny"})
    await admin.send("PUT", "admin/limits/slow", {"tool": "notes__count", "rate": "1/day"})
    await admin.send("PUT", "admin/budgets/staff", {"who": "group:staff", "tokens": 100_000})
    user.sample.authority.tokens["desk-key"] = {"read"}
    await ana.send("PUT", "accounts/desk/key", {"key": "desk-key"})

    client = OAuthClient(admin.served.http, admin.served.url)
    user.facts["sign-in"] = {"tokens": await client.sign_in(BOB), "client": client.id}
    user.facts["upload"] = (await ana.upload("清单.txt", "茶叶".encode()))["id"]
    await ana.send("PUT", "memory/user", {"text": "- Ana likes tea.\n", "previous": ""})
    await user.vagus("schedule", "add", "greet", "0 9 1 1 *", "city=Lhasa", "--zone", "Asia/Urumqi")

    user.replies += [call("notes__add", text="private"), "Done."]
    run = await ana.start()
    await ana.end(run)
    await admin.post("admin/erasures", run=run)

    if user.sample.database:  # a writer that finds a chain in use begins another
        import psycopg

        with psycopg.connect(user.sample.database) as other_writer:
            other_writer.execute("SELECT 1 FROM audit_head FOR UPDATE")
            await ana.post("tools/notes__go")


async def record_home(command: str, engine: str, postgres: Postgres, replace: bool) -> None:
    async with sample_home(engine, postgres) as sample:
        user = User(command, sample)
        version = (await user.vagus("--version")).strip()
        archive = HOMES / f"{version}-{engine}.zip"
        if archive.exists() and not replace:
            return
        user.facts["format"] = 1 if version == "0.1.0" else 2
        for step in (configure, leave_runs, index_documents, serve_a_team):
            await step(user)
        user.facts["calls"] = json_lines(await user.vagus("audit", "--json"))
        user.facts["head"] = (await user.vagus("audit", "verify")).strip()
        user.facts["time"] = time.time()
        HOMES.mkdir(exist_ok=True)
        sample.save(archive)


async def record_homes(command: str, *, replace: bool = False) -> None:
    """Record a home on each engine. One that the release has is kept, unless `replace`."""
    with Postgres() as postgres:
        homes = [
            asyncio.create_task(record_home(command, each, postgres, replace))
            for each in FIRST_PORTS
        ]
        await asyncio.wait(homes)  # so that a failure of one leaves no process of the other
        await asyncio.gather(*homes)


if __name__ == "__main__":
    asyncio.run(record_homes(sys.argv[1]))
