"""Start two servers and a gateway, ask the question through it, and show the gateway's audit log.

Arguments go on to `vagus run`.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).parent
QUESTION = "Why was the payment service slow last night?"
VAGUS = [sys.executable, "-m", "vagus"]


def free_ports(*names: str) -> dict[str, str]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: str(each.getsockname()[1]) for name, each in zip(names, sockets, strict=True)}


def start(running: ExitStack, command: list[str | Path], port: str, env: dict[str, str]) -> None:
    process = running.enter_context(subprocess.Popen([*command, port], env=env, stdout=sys.stderr))
    running.callback(process.terminate)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(port))) == 0:
                return
        time.sleep(0.1)
    sys.exit(f"The server for port {port} did not start.")


def main() -> int:
    ports = free_ports("MONITORING_PORT", "LOGS_PORT", "GATEWAY_PORT")
    with tempfile.TemporaryDirectory() as home, ExitStack() as running:
        team = os.environ | ports | {"VAGUS_HOME": home}  # the gateway's own keys and audit log
        gateway = ["--config", HERE / "gateway.json"]
        add_key = [*VAGUS, "keys", "add", "ada", "--group", "oncall", *gateway]
        key = subprocess.run(add_key, env=team, check=True, stdout=subprocess.PIPE, text=True)
        for name in ("monitoring", "logs"):
            command = [sys.executable, HERE / "servers.py", name]
            start(running, command, ports[f"{name.upper()}_PORT"], team)
        start(running, [*VAGUS, "serve", *gateway, "--port"], ports["GATEWAY_PORT"], team)

        engineer = os.environ | ports | {"GATEWAY_KEY": key.stdout.strip()}
        ask = [*VAGUS, "run", QUESTION, "--config", HERE / "vagus.json", *sys.argv[1:]]
        status = subprocess.call(ask, env=engineer)
        subprocess.call([*VAGUS, "audit", *gateway], env=team, stdout=sys.stderr)
    return status


sys.exit(main())
