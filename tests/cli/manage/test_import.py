import json

import platformdirs
import pytest

from vagus.config.loading import load_config

CLINE = "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def hosts(tmp_path, folder):
    apps = platformdirs.user_config_path(roaming=True)
    local = {"command": "x"}
    projects = {
        str(folder): {"mcpServers": {"here": local}},
        "/other": {"mcpServers": {"elsewhere": local}},
    }
    for path, content in {
        apps / "Claude/claude_desktop_config.json": {"mcpServers": {"desktop": local}},
        tmp_path / ".claude.json": {"mcpServers": {"code": local}, "projects": projects},
        tmp_path / ".cursor/mcp.json": {
            "mcpServers": {"cursor": local, "desktop": {"url": "http://h"}}
        },
        apps / "Code/User/mcp.json": {"servers": {"vscode": {"type": "http", "url": "http://h"}}},
        apps / "Code/User/settings.json": {"some.extension": {"command": "no server"}},
        apps / CLINE: {"mcpServers": {"cline": local | {"autoApprove": ["rm"], "timeout": 90}}},
        tmp_path / ".gemini/settings.json": {"mcpServers": {"gemini": {"httpUrl": "http://h"}}},
        tmp_path / ".codex/config.toml": '[mcp_servers.codex]\ncommand = "x"\nenabled = false',
    }.items():
        save(path, content)


def test_every_hosts_servers_are_found_and_a_second_import_changes_nothing(vagus, mine, hosts):
    done = vagus("import")
    assert done.status == 0 and "desktop: left out, as another has this name" in done.out
    assert " ".join(mine.servers) == "desktop code here cursor vscode cline gemini codex"
    assert mine.servers["cline"] == {"command": "x", "timeoutSeconds": 90, "cwd": "~"}
    config = load_config()
    assert (config.broken, config.warnings, config.disabled) == ({}, (), ("codex",))
    before = mine.text
    assert "Imported 0 servers" in vagus("import").out and mine.text == before


def test_one_host_can_be_named_or_previewed(vagus, mine, hosts):
    assert "Would import 8" in vagus("import", "--dry-run").out and not mine.path.exists()
    vagus("import", "Gemini CLI")
    assert list(mine.servers) == ["gemini"]
    assert vagus("import", "nonesuch").status == 2


def test_one_broken_file_or_entry_stops_no_other(vagus, mine, tmp_path):
    save(tmp_path / ".claude.json", "{")
    save(tmp_path / ".cursor/mcp.json", {"mcpServers": {"bad": {}, "ok": {"command": "x"}}})
    done = vagus("import")
    assert done.status == 2 and ".claude.json:1" in done.err and '"bad" is left out' in done.err
    assert list(mine.servers) == ["ok"]


def test_a_folders_servers_need_agreement_and_keep_their_paths(vagus, mine, folder, monkeypatch):
    entry = {"command": "x", "args": ["${workspaceFolder}/a", "${input:n}"], "envFile": ".env"}
    inputs = [{"id": "n", "default": "7"}]
    save(folder / ".vscode/mcp.json", {"inputs": inputs, "servers": {"a": entry}})
    save(folder / ".env", "K=v")
    assert vagus("import").status == 3 and not mine.path.exists()
    assert vagus("import", "--yes").status == 0
    monkeypatch.chdir(folder.parent)
    endpoint = load_config().servers["a"].endpoint
    assert (endpoint.args, endpoint.cwd) == ((f"{folder}/a", "7"), str(folder))
    assert endpoint.env == {"K": "v"}


def test_variables_stay_references(vagus, mine, folder, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret-1")
    save(
        folder / "other.json", {"a": {"command": "x", "env": {"A": "${TOKEN}", "B": "${input:b}"}}}
    )
    assert "VAGUS_INPUT_B" in vagus("import", "other.json").err
    assert mine.servers["a"]["env"] == {"A": "${TOKEN}", "B": "${input:b}"}
