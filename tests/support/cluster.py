"""The services of `scripts/cluster`, and replicas and workers on them."""

import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.command import VAGUS

SCRIPT = Path(__file__).parents[2] / "scripts" / "cluster"


class Cluster:
    def __init__(self, *only):
        self._only = only

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="vagus-cluster-"))
        self.folder.chmod(0o755)  # for PostgreSQL's own user
        self._names = (f"trial{number}" for number in itertools.count())
        try:
            self._config = json.loads(Path(self.do("start", *self._only).strip()).read_bytes())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.do("stop")
        shutil.rmtree(self.folder)

    def do(self, action, *only):
        command = [sys.executable, SCRIPT, action, "--folder", self.folder]
        command += ["--only", *only] if only else []
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    @contextmanager
    def without(self, service):
        self.do("stop", service)
        try:
            yield
        finally:
            self.do("start", service)

    def deployment(self):
        """The settings of one that has an empty database and a name of its own."""
        import psycopg

        name, store = next(self._names), self._config["store"]
        with psycopg.connect(store, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return {
            "store": f"{store.rpartition('/')[0]}/{name}",
            "cluster": self._config["cluster"] | {"name": name},
        }


@contextmanager
def worker(config, *flags):
    """`vagus worker` as a process, which may still be starting. Its log is beside the config."""
    command = [VAGUS, "worker", "--config", config, *flags]
    with (
        config.with_name("workers.log").open("ab") as log,
        subprocess.Popen(command, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
