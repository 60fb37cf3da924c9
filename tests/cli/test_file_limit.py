import socket
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.command import VAGUS, write_config


@pytest.mark.full
def test_serve_uses_the_hard_limit_and_says_when_it_is_reached(tmp_path):
    script = 'ulimit -Sn 64; ulimit -Hn 200; exec "$0" serve --port 0 --config "$1"'
    command = ["sh", "-c", script, VAGUS, write_config(tmp_path)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as serve, ExitStack() as exits:
        exits.callback(serve.terminate)
        address = "127.0.0.1", int(serve.stdout.readline().split(":")[-1].split("/")[0])
        for _ in range(120):
            client = exits.enter_context(socket.create_connection(address))
            client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert b"200" in client.recv(100)
        for _ in range(100):
            exits.enter_context(socket.create_connection(address))
        assert any("limit of open files" in line for line in serve.stderr)
