"""What the commands of one run share: a home folder, `/tmp`, kept output and a private network."""

import asyncio
import hashlib
import os
import secrets
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from vagus.sandbox.folders import home, session_prefix
from vagus.sandbox.process import bubblewrap
from vagus.toolbox.shell.output import Output

KEPT_DAYS = 3
MAX_KEPT_OUTPUT_BYTES = 1 << 30
OUTPUT_FOLDER = Path("/run/vagus/output")  # inside the sandbox


class SessionFolders:
    """A run's private folders. They outlast a pause, and go after `KEPT_DAYS` without use."""

    def __init__(self, root: Path, session: str) -> None:
        name = session_prefix(session) + hashlib.sha256(os.fsencode(root)).hexdigest()[:8]
        self._folder = home() / "shell" / name
        self.home, self.tmp, self.output = (
            self._folder / part for part in ("home", "tmp", "output")
        )

    def new_workspace(self) -> Path:
        """Return a new folder for the files of one command, which no command can see."""
        if not self._folder.exists():
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for other in self._folder.parent.iterdir():
                with suppress(OSError):
                    if time.time() - other.stat().st_mtime > KEPT_DAYS * 86400:
                        shutil.rmtree(other, ignore_errors=True)
        workspace = self._folder / secrets.token_hex(4)
        for folder in (self.home, self.tmp, self.output, workspace):
            folder.mkdir(parents=True, exist_ok=True)
        return workspace

    def new_output(self, name: str, *, sandboxed: bool) -> Output:
        total = 0
        with suppress(OSError):
            for old in sorted(self.output.iterdir(), key=os.path.getmtime, reverse=True):
                total += old.stat().st_size
                if total > MAX_KEPT_OUTPUT_BYTES:
                    old.unlink()
        file = self.output / f"{name}.log"
        return Output(file, OUTPUT_FOLDER / file.name if sandboxed else file)


class PrivateNetwork:
    """A loopback network that a run's sandboxes share, and that leads nowhere else.

    A process that only waits holds it open, and each sandbox is started inside it.
    """

    def __init__(self) -> None:
        self.prefix: list[str] = []  # to put before a command; empty while there is no network
        self._holder: asyncio.subprocess.Process | None = None
        self._opening = asyncio.Lock()

    async def open(self) -> bool:
        """Create the network if need be, and return whether this system allows it."""
        async with self._opening:
            if self._holder is None and (nsenter := shutil.which("nsenter")):
                self._holder = await asyncio.create_subprocess_exec(
                    *(bubblewrap(), "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"),
                    *("/bin/sh", "-c", "echo $$; read -r closed"),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                )
                assert self._holder.stdout
                holder = (await self._holder.stdout.readline()).decode().strip()
                prefix = [nsenter, "--target", holder, "--user", "--net", "--preserve-credentials"]
                trial = await asyncio.create_subprocess_exec(
                    *(*prefix, bubblewrap(), "--unshare-user", "--ro-bind", "/", "/", "true"),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                )
                self.prefix = [] if await trial.wait() else prefix
        return bool(self.prefix)

    async def close(self) -> None:
        holder, self._holder, self.prefix = self._holder, None, []
        if holder:
            await holder.communicate(b"\n")
