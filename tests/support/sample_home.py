"""The surroundings of a sample home: its folders, its database and the services that it names.

A home holds absolute paths and URLs: of trusted folders, runs, undo records and logins. So a sample
is used, by the release that makes it and by each that opens it, at one path and with fixed ports.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from collections import deque
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestServer
from filelock import FileLock

from tests.support.authority import Authority
from tests.support.issuer import SmallIssuer
from tests.support.programs import program
from tests.support.scripted_model import ScriptedServer
from tests.support.unruly_web import UnrulyWeb

REPOSITORY = Path(__file__).parents[2]
TOKEN = "sample-console-token"
FIRST_PORTS = {"sqlite": 28610, "postgresql": 28620}  # below those that a system hands out
# With SQLite, a desktop, whose logins are encrypted. With PostgreSQL, a server with no keyring.
KEYRINGS = {
    "sqlite": "tests.support.file_keyring.FileKeyring",
    "postgresql": "keyring.backends.fail.Keyring",
}
MEANINGS = (("cat", "kitten", "猫"), ("train", "railway", "火车"))


class SampleHome:
    """`replies` are the model's next ones. `facts` are what a later reader must know."""

    def __init__(self, engine, database):
        self.engine, self.database = engine, database
        self.root = Path(f"/tmp/vagus-sample-{engine}")
        self.home, self.project = self.root / "home", self.root / "project"
        self.crm_port, self.services_port = FIRST_PORTS[engine], FIRST_PORTS[engine] + 1
        self.gateway_port = FIRST_PORTS[engine] + 2
        self.replies = deque()
        self.facts = {}
        self.issuer = SmallIssuer()
        self.issuer.url = f"http://127.0.0.1:{self.services_port}"

    @property
    def environment(self):
        return {
            "VAGUS_HOME": str(self.home),
            "VAGUS_CACHE": str(self.root / "cache"),
            "VAGUS_TOKEN": TOKEN,
            "VAGUS_SKILLS": "",
            "PYTHON_KEYRING_BACKEND": KEYRINGS[self.engine],
            "PYTHONPATH": str(REPOSITORY),
            "SAMPLE_PYTHON": sys.executable,
            "SAMPLE_MODEL": self.model.url,
            "SAMPLE_DATABASE": self.database or "",
        }

    def save(self, archive):
        """Write the home, the project, the database and the facts to a zip file."""
        known = {
            "clients": self.authority.clients,
            "refresh_tokens": list(self.authority.refresh_tokens),
            "issuer_tokens": {
                token: (subject, dict(query))
                for token, (subject, query) in self.issuer.refresh_tokens.items()
            },
        }
        text = json.dumps(self.facts | known, indent=1)
        (self.root / "facts.json").write_text(text, encoding="utf-8")
        if self.database:
            dump = [program("pg_dump"), "--no-owner", "--file", self.root / "database.sql"]
            subprocess.run([*dump, self.database], check=True)
        for folder in (self.root / "cache", self.home / "logs"):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.make_archive(os.fspath(archive).removesuffix(".zip"), "zip", self.root)

    def restore(self, archive):
        """The reverse of `save`. Only refresh tokens still work, as after a long time."""
        shutil.unpack_archive(archive, self.root)
        self.facts = json.loads((self.root / "facts.json").read_bytes())
        self.authority.clients = self.facts["clients"]
        self.authority.refresh_tokens = {each: {"read"} for each in self.facts["refresh_tokens"]}
        self.issuer.refresh_tokens = self.facts["issuer_tokens"]
        if self.database:
            load = [program("psql"), "-q", "-v", "ON_ERROR_STOP=1", self.database, "--file"]
            subprocess.run([*load, self.root / "database.sql"], check=True, capture_output=True)


@asynccontextmanager
async def sample_home(engine, postgres=None):
    """An empty `SampleHome`, with a model, a server that needs a login, and an issuer."""
    sample = SampleHome(engine, postgres.new_database() if engine == "postgresql" else None)
    async with AsyncExitStack() as stack:
        lock = FileLock(f"{sample.root}.lock", thread_local=False)
        await asyncio.to_thread(lock.acquire)
        stack.callback(lock.release)
        shutil.rmtree(sample.root, ignore_errors=True)
        sample.root.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, sample.root)
        sample.home.mkdir()
        sample.project.mkdir()

        sample.model = stack.enter_context(ScriptedServer(lambda _: sample.replies.popleft()))
        crm = await UnrulyWeb({"revision": "2026-07-28"}).start(port=sample.crm_port)
        stack.push_async_callback(crm.stop)
        sample.authority = Authority(crm)
        services = web.Application()
        services.router.add_post("/embeddings", _embed)
        services.router.add_route("*", "/{path:.*}", sample.issuer.serve)
        server = TestServer(services, host="127.0.0.1", port=sample.services_port)
        await stack.enter_async_context(server)
        yield sample


async def _embed(request):
    """An embedding model with one dimension for each of `MEANINGS`."""

    def vector(text):
        return [0.01 + any(word in text for word in words) for words in MEANINGS]

    texts = (await request.json())["input"]
    data = [{"index": index, "embedding": vector(text)} for index, text in enumerate(texts)]
    return web.json_response({"data": data})
