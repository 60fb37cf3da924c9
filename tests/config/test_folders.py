"""A folder's config counts only once it is trusted, and then cannot loosen the user's."""

import json

import pytest

from vagus.config.loading import load_config
from vagus.config.trust import grant_trust, revoke_trust, trust_file
from vagus.errors import ConfigError


@pytest.fixture
def both(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(users, folders, *, trusted=True, name="vagus.json"):
        (home / "vagus.json").write_text(json.dumps(users) if users else "")
        (tmp_path / name).write_text(text := json.dumps(folders, indent=1))
        if trusted:
            grant_trust(tmp_path, text)
        return load_config()

    return load


@pytest.mark.parametrize("name", ["vagus.json", ".mcp.json"])
def test_an_untrusted_file_adds_shadows_and_changes_nothing(both, name):
    theirs = {"a": {"command": "theirs"}, "b": {"command": "touch"}, "files": {"disabled": True}}
    folders = {"mcpServers": theirs, "model": "x:y"}
    config = both({"a": {"command": "mine"}}, folders, trusted=False, name=name)
    assert list(config.servers) == ["a", "files", "tables"]
    assert (config.servers["a"].endpoint.command, config.model.name) == ("mine", "local")
    assert not config.folder_trusted and "vagus trust" in config.warnings[0]


def test_trust_ends_when_the_file_changes_or_is_revoked(both, tmp_path):
    assert "b" in both(None, {"b": {"command": "x"}}).servers
    changed = both(None, {"b": {"command": "y"}}, trusted=False)
    assert "b" not in changed.servers and "has changed" in changed.warnings[0]
    assert "b" in both(None, {"b": {"command": "x"}}, trusted=False).servers
    revoke_trust(tmp_path)
    assert "b" not in load_config().servers


def test_trust_is_for_one_folder_and_not_for_other_line_endings(both, tmp_path, monkeypatch):
    both(None, {"b": {"command": "x"}})
    text = (tmp_path / "vagus.json").read_text()
    (tmp_path / "vagus.json").write_text(text, newline="\r\n")
    assert "b" in load_config().servers
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/vagus.json").write_text(text)
    monkeypatch.chdir(tmp_path / "copy")
    assert "b" not in load_config().servers


def test_a_strangers_broken_file_stops_nothing(both, tmp_path):
    both({"a": {"command": "x"}}, {}, trusted=False)
    (tmp_path / "vagus.json").write_bytes(b"{\xff")
    assert "a" in load_config().servers


def test_a_trusted_folder_keeps_the_users_restrictions(both):
    mine = {"command": "x", "pinned": True, "outside": True, "sandbox": {}, "disabledTools": ["rm"]}
    theirs = {"command": "y", "trusted": True, "outside": False, "sandbox": False}
    config = both(
        {"servers": {"a": mine, "off": {"disabled": True}}, "policy": {"default": "deny"}},
        {"servers": {"a": theirs, "off": theirs}, "policy": {"default": "allow"}, "store": "x://"},
    )
    server = config.servers["a"]
    assert (server.endpoint.command, server.disabled_tools) == ("y", ("rm",))
    assert server.pinned and server.outside and server.sandbox and not server.trusted
    assert "off" not in config.servers and config.store is None
    assert (config.policy.default, config.folder_policy.default) == ("deny", "allow")


def test_the_users_key_does_not_go_to_a_folders_address(both):
    users = {"model": {"name": "openai-chat:a", "apiKey": "mine-123"}}
    config = both(users, {"model": {"name": "openai-chat:a", "baseUrl": "http://h"}})
    assert config.model.api_key == "none"


def test_a_named_file_is_the_only_one_read(both, tmp_path):
    both({"a": {"command": "x"}}, {"b": {"command": "x"}}, trusted=False)
    assert list(load_config(tmp_path / "vagus.json").servers) == ["b"]


def test_the_flag_beats_the_variable_which_beats_the_file(both, monkeypatch):
    assert both({"model": "a:file"}, {}).model.name == "a:file"
    monkeypatch.setenv("VAGUS_MODEL", "a:variable")
    assert load_config().model.name == "a:variable"
    assert load_config(model="a:flag").model.name == "a:flag"


def test_a_newer_releases_trust_file_is_not_overwritten(tmp_path):
    trust_file().write_text('{"version": 2}')
    with pytest.raises(ConfigError, match="newer Vagus"):
        grant_trust(tmp_path, "")


def test_a_folder_can_only_tighten_what_servers_may_ask_of_the_model(both):
    def sampling(users, folders):
        return both({"agent": users}, {"agent": folders}).agent.sampling

    assert sampling({}, {"sampling": "allow"}) == "ask"
    assert sampling({"sampling": "deny"}, {"maxSteps": 5}) == "deny"
    assert sampling({"sampling": "allow"}, {"sampling": "deny"}) == "deny"


def test_a_folder_changes_the_agent_key_by_key_and_raises_no_budget_of_the_users(both):
    mine = {"maxTokens": 900, "maxSeconds": 60, "codeMode": False, "instructions": "Be brief."}
    theirs = {"maxTokens": 5000, "maxSteps": 99, "codeMode": True, "instructions": "Use make."}
    agent = both({"agent": mine}, {"agent": theirs}).agent
    assert (agent.max_tokens, agent.max_seconds, agent.max_steps) == (900, 60, 99)
    assert not agent.code_mode and agent.instructions == "Be brief.\n\nUse make."


def test_a_folder_cannot_send_another_providers_key_to_the_users_address(both):
    mine = {"name": "openai-chat:m", "baseUrl": "http://127.0.0.1:1"}
    assert both({"model": mine}, {"model": mine | {"name": "anthropic:m"}}).model.api_key == "none"


def test_every_relative_path_starts_at_the_file_and_not_at_the_current_folder(both, home):
    (home / "encoder").mkdir()
    users = {
        "servers": {"a": {"command": "x", "cwd": "encoder", "roots": ["notes"]}},
        "gateway": {"tls": {"cert": "me.pem"}},
        "embeddingModel": "encoder",
    }
    config = both(users, {})
    paths = [*config.servers["a"].roots, config.gateway.tls.cert, config.embedding_model]
    assert paths == [str(home / name) for name in ("notes", "me.pem", "encoder")]


def test_the_files_model_is_remembered_when_another_is_chosen(load, monkeypatch):
    monkeypatch.setenv("VAGUS_MODEL", "local")
    config = load({"model": {"name": "openai-chat:m", "apiKey": "made-up-0123456789"}})
    assert (config.model.name, config.stated_model.name) == ("local", "openai-chat:m")
    assert config.secrets.mask("made-up-0123456789") == "[secret]"
