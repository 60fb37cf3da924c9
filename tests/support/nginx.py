"""A real nginx on a loopback port, with the config in `deploy/`."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

CONFIG = Path(__file__).parents[2] / "deploy" / "nginx.conf"
NGINX = "/usr/sbin/nginx"


def local_config(text, port, changes=()):
    """A config as it is deployed, but for where it listens and keeps its files."""
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    in_folder = " ".join(f"{kind}_temp_path temp;" for kind in kinds)
    for old, new in {
        "events {": "daemon off; master_process off; pid nginx.pid; events {",
        "http {": f"http {{ access_log off; {in_folder}",
        "listen 8765;": f"listen 127.0.0.1:{port}; add_header X-Replica $upstream_addr always;",
        **dict(changes),
    }.items():
        assert old in text, old
        text = text.replace(old, new)
    return text


@contextmanager
def nginx(port, replicas, *, affinity=True):
    """Its replies name their replica in `X-Replica`. Without `affinity`, replicas take turns."""
    servers = " ".join(f"server {each.url.removeprefix('http://')};" for each in replicas)
    changes = {"server gateway:8765;": servers}
    changes |= {} if affinity else {"hash $caller consistent;": ""}
    folder = Path(tempfile.mkdtemp(prefix="vagus-nginx-"))
    text = local_config(CONFIG.read_text(encoding="utf-8"), port, changes)
    (folder / "nginx.conf").write_text(text, encoding="utf-8")
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "log"]) as process:
        try:
            while not _answers(port):
                assert process.poll() is None, (folder / "log").read_text(encoding="utf-8")
                time.sleep(0.02)
            yield process
        finally:
            process.terminate()
            shutil.rmtree(folder, ignore_errors=True)


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
