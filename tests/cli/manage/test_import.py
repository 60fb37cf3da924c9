import json

import platformdirs
import pytest

from vagus.cli.manage.hosts import host_files
from vagus.config.loading import load_config
from vagus.config.servers import OAuth
from vagus.sandbox import folders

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


def test_each_hosts_way_to_declare_an_oauth_client_is_kept(vagus, tmp_path, monkeypatch):
    monkeypatch.setenv("CRM_SECRET", "s3cret-1")
    auth = {"CLIENT_ID": "abc", "CLIENT_SECRET": "${env:CRM_SECRET}", "scopes": ["read"]}
    save(tmp_path / ".cursor/mcp.json", {"mcpServers": {"a": {"url": "https://h", "auth": auth}}})
    oauth = {"clientId": "g", "redirectUri": "http://localhost:7/callback", "audiences": ["x"]}
    gemini = {"mcpServers": {"b": {"httpUrl": "https://h", "oauth": oauth}}}
    save(tmp_path / ".gemini/settings.json", gemini)
    codex = '[mcp_servers.c]\nurl = "https://h"\nscopes = ["w"]\noauth_resource = "urn:r"'
    save(tmp_path / ".codex/config.toml", codex)
    assert '"audiences"' in vagus("import").err
    assert [load_config().servers[name].endpoint.oauth for name in "abc"] == [
        OAuth(client_id="abc", client_secret="s3cret-1", scopes=("read",)),
        OAuth(client_id="g", callback_port=7),
        OAuth(scopes=("w",), resource="urn:r"),
    ]


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"headersHelper": "/opt/token.sh"}, "no credentials"),
        ({"authProviderType": "google_credentials"}, "no credentials"),
        ({"sandboxEnabled": True}, "not be confined"),
        ({"autoApprove": ["rm"]}, '"policy"'),
        ({"env_vars": [{"name": "FAR", "source": "remote"}]}, "FAR is not passed on"),
        ({"auth": "chatgpt"}, '"a" is left out'),
    ],
)
def test_what_vagus_has_nothing_like_is_reported(vagus, tmp_path, extra, words):
    save(tmp_path / ".claude.json", {"mcpServers": {"a": {"url": "https://h"} | extra}})
    assert words in vagus("import").err
    assert not load_config().broken


def test_geminis_units_and_switches_are_kept_on_import_and_when_read_in_place(vagus, tmp_path):
    servers = {name: {"command": "x", "timeout": 3000} for name in ("a", "b", "c", "D")}
    lists = {"excluded": ["b"], "allowed": ["a", "b", "d"]}
    save(path := tmp_path / ".gemini/settings.json", {"mcpServers": servers, "mcp": lists})
    save(tmp_path / ".gemini/mcp-server-enablement.json", {"d": {"enabled": False}})
    vagus("import")
    for config, disabled in ((load_config(), ("D", "b", "c")), (load_config(path), ("b", "c"))):
        assert (config.servers["a"].timeout_seconds, config.disabled) == (3, disabled)


def test_a_server_that_claude_code_has_switched_off_stays_off(vagus, tmp_path, folder):
    own = {"mcpServers": {"a": {"command": "x"}}, "disabledMcpServers": ["a"]}
    save(tmp_path / ".claude.json", {"projects": {str(folder): own}})
    vagus("import")
    assert load_config().disabled == ("a",)


def test_codexs_variables_are_passed_on_in_both_forms(vagus, tmp_path, monkeypatch):
    monkeypatch.setenv("A", "1")
    monkeypatch.setenv("B", "2")
    codex = '[mcp_servers.a]\ncommand = "x"\nenv_vars = ["A", {name = "B", source = "local"}]'
    save(tmp_path / ".codex/config.toml", codex)
    vagus("import")
    assert load_config().servers["a"].endpoint.env == {"A": "1", "B": "2"}


def test_a_reference_that_the_program_expands_is_left_to_it(vagus, tmp_path):
    entry = {"command": "x", "args": ["Authorization:${AUTH}"], "env": {"AUTH": "Bearer t"}}
    save(host_files()["claude-desktop"].own[0], {"mcpServers": {"a": entry}})
    vagus("import")
    assert load_config().servers["a"].endpoint.args == ("Authorization:${AUTH}",)


def test_other_hosts_are_looked_for_by_their_own_rules(tmp_path, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "APPDATA", "LOCALAPPDATA", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    packaged = tmp_path / "LOCALAPPDATA/Packages/Claude_abc/LocalCache/Roaming/Claude"
    packaged.mkdir(parents=True)
    windows, mac = host_files("win32"), host_files("darwin")
    found = [each.parent for each in windows["claude-desktop"].own]
    assert found == [packaged, tmp_path / "APPDATA/Claude"]
    assert mac["vscode"].own[0] == tmp_path / "Library/Application Support/Code/User/mcp.json"
    assert mac["gemini"].own == [tmp_path / "GEMINI_CLI_HOME/.gemini/settings.json"]


def test_a_macs_home_follows_xdg_only_where_there_is_one_already(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_IS_MAC", True)
    monkeypatch.delenv("VAGUS_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))
    assert folders.home() == tmp_path / "Library/Application Support/vagus"
    (tmp_path / "xdg/vagus").mkdir(parents=True)
    assert folders.home() == tmp_path / "xdg/vagus"
