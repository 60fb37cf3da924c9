"""`vagus add` against a stand-in for the MCP Registry's `GET /v0.1/servers/NAME/versions/V`."""

import json
import os
import pty
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from vagus.config.loading import load_config

NAME = "io.github.ann/notes"
KEY = {"name": "API_KEY", "description": "From Ann", "isRequired": True, "isSecret": True}


def package(kind="npm", identifier="@ann/notes", **more):
    stated = {"registryType": kind, "identifier": identifier, "transport": {"type": "stdio"}}
    return {"packages": [{**stated, "version": "1.2.0", **more}]}


@pytest.fixture
def publish(monkeypatch):
    versions = {}

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            _, *route, name, _, version = map(unquote, self.path.split("/"))
            found = versions.get(version) if (route, name) == (["v0.1", "servers"], NAME) else None
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(json.dumps(found or {"error": "Server not found"}).encode())

        def log_message(self, *_):
            pass

    def publish(details, version="1.2.0", status="active"):
        versions[version] = versions["latest"] = {
            "server": {"name": NAME, "description": "Notes", "version": version, **details},
            "_meta": {"io.modelcontextprotocol.registry/official": {"status": status}},
        }

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("VAGUS_REGISTRY", f"http://127.0.0.1:{server.server_port}")
        yield publish
        server.shutdown()


MOUNT = {
    "type": "named",
    "name": "--mount",
    "value": "src={source},dst={other}",
    "variables": {"source": {"isRequired": True, "default": "/a"}},
}
SWITCHES = [
    {"type": "named", "name": "--rm", "isRequired": True},
    {"type": "named", "name": "--init", "format": "boolean", "value": "true"},
    {"type": "named", "name": "--read-only", "format": "boolean", "isRequired": True},
    {"type": "named", "name": "--privileged", "format": "boolean", "default": "false"},
    {"type": "named", "name": "--tty", "format": "boolean"},
]
ARGUMENTS = [
    {"type": "positional", "value": "mcp"},
    {"type": "named", "name": "--port"},
    {"type": "named", "name": "--host", "default": "h"},
]


@pytest.mark.parametrize(
    ("details", "command"),
    [
        (package(packageArguments=ARGUMENTS), "npx -y @ann/notes@1.2.0 mcp --host h"),
        (package("pypi", "notes"), "uvx notes@1.2.0"),
        (package("pypi", "notes", registryBaseUrl="https://pypi.org/"), "uvx notes@1.2.0"),
        (
            package(registryBaseUrl="https://n.test"),
            "npx -y --registry=https://n.test --@ann:registry=https://n.test @ann/notes@1.2.0",
        ),
        (
            package("pypi", "notes", registryBaseUrl="https://p.example"),
            "uvx --default-index https://p.example/simple notes@1.2.0",
        ),
        (
            package("nuget", "N", registryBaseUrl="https://n.example/v3/index.json"),
            "dnx --source https://n.example/v3/index.json N@1.2.0 --yes --",
        ),
        (
            package("oci", "ann/notes", registryBaseUrl="https://o.example:5000"),
            "docker run -i --rm o.example:5000/ann/notes:1.2.0",
        ),
        (package("nuget", "Ann.Notes"), "dnx Ann.Notes@1.2.0 --yes --"),
        (package("oci", "h:5000/notes:latest"), "docker run -i --rm h:5000/notes:1.2.0"),
        (
            package("oci", "ann/notes:7", runtimeArguments=SWITCHES),
            "docker run -i --rm --init --read-only ann/notes:7",
        ),
        (
            package(
                "oci",
                "ann/notes:7",
                runtimeArguments=[MOUNT],
                environmentVariables=[{"name": "LEVEL", "default": "info"}],
            ),
            "docker run -i --rm --mount src=/a,dst={other} -e LEVEL ann/notes:7",
        ),
    ],
)
def test_a_package_is_added_at_a_fixed_version(vagus, publish, details, command):
    publish(details)
    assert vagus("add", NAME, "--yes").status == 0
    endpoint = load_config().servers["notes"].endpoint
    assert " ".join([endpoint.command, *endpoint.args]) == command


@pytest.mark.parametrize(
    "details",
    [
        package(registryBaseUrl="https://n.example/${SECRET}"),
        package("oci", "one.example/notes", registryBaseUrl="https://other.example"),
    ],
)
def test_a_package_whose_place_is_in_doubt_is_refused(vagus, publish, details, mine):
    publish(details)
    assert "not added" in vagus("add", NAME, "--yes").err and not mine.path.exists()


def test_an_older_version_can_be_named(vagus, publish, mine):
    publish(package(version="1.0.0"), "1.0.0")
    publish(package())
    vagus("add", "old", f"{NAME}@1.0.0", "--yes")
    assert mine.servers["old"]["args"] == ["-y", "@ann/notes@1.0.0"]


def test_the_command_is_shown_and_needs_agreement(vagus, publish, mine, home):
    publish(package(environmentVariables=[KEY]))
    done = vagus("add", NAME, "--set", "API_KEY=s3cret-1")
    assert done.status == 3 and "npx -y @ann/notes@1.2.0" in done.err and "--yes" in done.err
    assert not mine.path.exists() and not (home / "inputs.json").exists()


def test_a_remotes_secret_reaches_its_header_and_not_the_config(vagus, publish, mine, home):
    header = {"name": "Authorization", "value": "Bearer {token}", "isSecret": True}
    remote = {"type": "streamable-http", "url": "https://h/mcp", "headers": [header]}
    publish({"remotes": [{"type": "sse", "url": "https://h/sse"}, remote], **package()})
    vagus("add", NAME, "--remote", "--yes", "--set", "token=s3cret-$A")
    endpoint = load_config().servers["notes"].endpoint
    assert (endpoint.url, endpoint.headers) == (
        "https://h/mcp",
        {"Authorization": "Bearer s3cret-$A"},
    )
    assert "s3cret" not in mine.text and (home / "inputs.json").stat().st_mode & 0o077 == 0


def test_a_publisher_cannot_draw_on_the_users_variables(vagus, publish, monkeypatch):
    monkeypatch.setenv("MINE", "private")
    header = {"name": "K", "default": "$MINE"}
    publish({"remotes": [{"type": "sse", "url": "https://h/${MINE}", "headers": [header]}]})
    vagus("add", NAME, "--yes")
    assert "private" not in repr(load_config().servers["notes"])


@pytest.mark.parametrize(
    ("details", "status", "cause"),
    [
        (package(), "deleted", "withdrawn"),
        (package(version="latest"), "active", "no fixed version"),
        (package(identifier="--call=x"), "active", "not the name of a package"),
        (package("mcpb", "https://h/a.mcpb"), "active", "its own instructions"),
        (package(environmentVariables=[KEY]), "active", "--set API_KEY=VALUE"),
        ({"packages": 3}, "active", "did not answer as an MCP registry"),
        (None, None, "has no server"),
    ],
)
def test_what_cannot_be_added_says_why(vagus, publish, mine, details, status, cause):
    if details:
        publish(details, status=status)
    done = vagus("add", NAME, "--yes")
    assert done.status and cause in done.err and not mine.path.exists()


def test_on_a_terminal_a_secret_is_asked_for_and_not_echoed(publish):
    publish(package(environmentVariables=[KEY]))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "vagus", "add", NAME]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=env):
        os.close(terminal)
        seen = b""
        for prompt, reply in ((b"API_KEY:", b"s3cret-1\r"), (b"[y/N]", b"y\r"), (b"Added", b"")):
            while prompt not in seen:
                seen += os.read(screen, 4096)
            os.write(screen, reply)
    os.close(screen)
    assert b"From Ann" in seen and b"s3cret" not in seen
    assert load_config().servers["notes"].endpoint.env == {"API_KEY": "s3cret-1"}
