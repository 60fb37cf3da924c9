"""Other hosts' files work unchanged."""

from pathlib import Path

import pytest

from vagus.config.loading import load_config

URL = "http://localhost:8000/mcp"
ENTRY = {"url": URL}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_comments_and_trailing_commas_read_the_same_from_any_editor(load, encoding, newline):
    lines = ["// 我的", '{"mcpServers": { /* x */', f'"地图": {{"url": "{URL}",}}, // y', "},}"]
    assert load(newline.join(lines), encoding=encoding).servers["地图"].endpoint.url == URL


@pytest.mark.parametrize(
    "content",
    [
        {"mcpServers": {"a": ENTRY}},
        {"inputs": [], "servers": {"a": ENTRY}},
        {"mcp_servers": {"a": ENTRY}},
        {"editor.tabSize": 2, "mcp": {"servers": {"a": ENTRY}}},
        {"model": "theirs", "mcp": {"a": {"type": "remote", "url": URL}}},
        {"mcp": {"allowed": ["a"]}, "mcpServers": {"a": ENTRY}},
        {"context_servers": {"a": ENTRY}},
        {"mcpServers": [{"name": "a", **ENTRY}]},
        {"a": ENTRY},
    ],
)
def test_every_way_to_list_servers_works_in_a_file_and_from_a_program(load, content):
    for config in (load(content), load_config(content)):
        assert {name: each.endpoint.url for name, each in config.servers.items()} == {"a": URL}
        assert (config.broken, config.model.name) == ({}, "local")


def test_codex_toml_is_read(load, monkeypatch):
    monkeypatch.setenv("T", "abc")
    text = f'model = "theirs"\n[mcp_servers.a]\nurl = "{URL}"\nbearer_token_env_var = "T"\n'
    config = load(text, "config.toml")
    assert config.servers["a"].endpoint.headers == {"Authorization": "Bearer abc"}
    assert config.model.name == "local"


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        *(({"type": t, **ENTRY}, "http") for t in ("http", "streamable-http", "streamableHttp")),
        ({"type": "STREAMABLE_HTTP", **ENTRY}, "http"),
        ({"transport": "sse", **ENTRY}, "sse"),
        ({"transport": {"type": "sse", **ENTRY}}, "sse"),
        ({"transport": ENTRY}, "auto"),
        ({"type": "streamableHttp", "baseUrl": URL, "isActive": True, "provider": "x"}, "http"),
        ({"httpUrl": URL}, "http"),
        ({"serverUrl": URL, "auth": "oauth"}, "auto"),
    ],
)
def test_a_remote_server_in_any_spelling(server, entry, transport):
    endpoint = server(entry).endpoint
    assert (endpoint.url, endpoint.transport) == (URL, transport)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": 'python "/opt/My Tools/s.py" -x'}, ["python", "/opt/My Tools/s.py", "-x"]),
        ({"command": "a ; b | c"}, ["a", ";", "b", "|", "c"]),
        ({"command": r"C:\Tools\srv.exe"}, [r"C:\Tools\srv.exe"]),
        (
            {"command": r"C:\Program Files\s.exe -p D:\x"},
            [r"C:\Program Files\s.exe", "-p", r"D:\x"],
        ),
        ({"command": ["npx", "-y"], "args": [80, True]}, ["npx", "-y", "80", "true"]),
        ({"command": {"path": "npx", "args": ["x"]}}, ["npx", "x"]),
        ({"command": "npx", "args": "-y 'a b'"}, ["npx", "-y", "a b"]),
        ({"command": "x", "args": None, "env": None, "autoApprove": ["*"]}, ["x"]),
    ],
)
def test_a_command_in_any_spelling(server, entry, words):
    endpoint = server(entry).endpoint
    assert [endpoint.command, *endpoint.args] == words


def test_a_program_whose_path_has_a_space_is_not_split(server, tmp_path):
    (tmp_path / "my server").touch()
    assert server({"command": "./my server"}).endpoint.command == str(tmp_path / "my server")


def test_numbers_and_booleans_in_env_become_text(server):
    env = {"PORT": 8080.0, "DEBUG": False, "GONE": None}
    assert server({"command": "x", "env": env}).endpoint.env == {"PORT": "8080", "DEBUG": "false"}


def test_only_a_leading_tilde_is_the_home(server):
    endpoint = server({"command": "~/s", "args": ["~/a", "a~/b", "~x"], "cwd": "~"}).endpoint
    home = Path.home()
    assert (endpoint.command, endpoint.cwd) == (f"{home}/s", str(home))
    assert endpoint.args == (f"{home}/a", "a~/b", "~x")


@pytest.mark.parametrize("switch", [{"disabled": True}, {"enabled": False}, {"disabled": "true"}])
def test_a_disabled_server_is_not_even_checked(load, switch):
    config = load({"mcpServers": {"a": {"url": "${NOT_SET_ANYWHERE}", **switch}}})
    assert (config.servers, config.broken, config.disabled) == ({}, {}, ("a",))


@pytest.mark.parametrize("name", ["mcp.json", ".vscode/mcp.json", ".cursor/mcp.json"])
def test_relative_paths_start_at_the_project_wherever_vagus_started(load, tmp_path, name):
    (tmp_path / "app").mkdir()
    servers = {
        "plain": {"command": "x", "args": ["${workspaceFolder}/a"]},
        "moved": {"command": "x", "cwd": "app", "sandbox": {"write": ["out"]}},
        "files": {"builtin": "files", "options": {"roots": ["."]}},
    }
    plain, moved, files = load({"servers": servers}, name).servers.values()
    assert (plain.endpoint.cwd, plain.endpoint.args) == (str(tmp_path), (f"{tmp_path}/a",))
    assert moved.endpoint.cwd == str(tmp_path / "app")
    assert moved.sandbox.write == (str(tmp_path / "out"),)
    assert files.endpoint.options == {"roots": [str(tmp_path)]}


@pytest.mark.parametrize(
    "text", ["", " \n", "// nothing yet\n", "\ufeff", "{}", '{"servers": null}']
)
def test_an_empty_file_has_no_servers(load, text):
    assert load(text).servers == {}


@pytest.mark.parametrize("key", ["enabled", "disabled"])
def test_a_switch_that_is_neither_true_nor_false_starts_nothing(load, key):
    config = load({"mcpServers": {"a": ENTRY | {key: "no"}}})
    assert not config.servers and f"{key}: expected true or false" in config.broken["a"]


def test_half_an_emoji_in_a_hosts_history_does_no_harm(load):
    entry = {"command": "x", "args": ["😀", "\\ud83d"]}
    config = load({"history": {"cut \ud83d": "\ude00"}, "mcpServers": {"a": entry}})
    assert list(config.servers["a"].endpoint.args) == entry["args"]
