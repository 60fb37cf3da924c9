"""A broken config names its file, line and cause."""

import json
import subprocess
import sys
from contextlib import suppress

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from vagus.config.entries import ENTRY_KEYS
from vagus.config.loading import load_config
from vagus.config.settings import Settings
from vagus.errors import ConfigError

SEEDED = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": {}\n"b": {}}', ":3: expected a comma"),
        ('{"中文": "中文中文中文",\r\n"b" {}}', ":2: expected a colon"),
        ('{\n"a": “x”}', ":2: “ is a typographic"),
        ('{\n"a": {\n"b": 1', ":2: the object that starts here is never closed"),
        ('{\n"a": {}},\n"b": {}}', ":2: the closing brace here ends"),
        ('{"a": {},\n,}', ":2: there is one comma too many"),
        ('{\n"a": {"command": "C:\\Tools\\new"}}', ":2: a backslash"),
        ('{"policy": {},\n"policy": {}}', ':2: "policy" appears twice'),
        ("[]", ":1: expected an object"),
        ('{\n"mcpServer": {"a": {"command": "x"}}}', ':2: .*Did you mean "mcpServers"'),
        ('{\n"mcpServers": 3}', ":2: .*must map each name"),
        ('{\n"polcy": {}}', ':2: unknown key "polcy"'),
        ('{"policy": {\n"rule": []}}', ':2: policy: .*Did you mean "rules"'),
        ('{"policy": {"rules": [\n{"tool": "a",\n"action": "no"}]}}', ':3: .*"allow", "ask"'),
        ('{"profiles": {"a": {},\n"b": {"tools": 1}}}', ":2: profiles.b.tools: expected"),
        ('{\n"model": {"apiKey": "${UNSET_}"}}', ":2: model.apiKey: the variable UNSET_"),
        ('{\n"envFile": "gone.env"}', ":2: .*gone.env: cannot be read"),
        pytest.param('{"a":' * 100_000, ": values are nested", id="deep"),
        pytest.param(" " * (5 * 2**20), ": .*limit of 4 MiB", id="large"),
        pytest.param(
            json.dumps({n: {"command": "x"} for n in range(2001)}), ":1: .*2000 servers", id="many"
        ),
    ],
)
def test_a_broken_file(load, text, message):
    with pytest.raises(ConfigError, match=rf"mcp\.json{message}"):
        load(text)


def test_a_file_in_a_legacy_encoding(load):
    with pytest.raises(ConfigError, match=r"mcp\.json:2: this is not UTF-8"):
        load('{\n"地图": {}}', encoding="gbk")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"args": ["x"]}, 'it needs a "command"'),
        ("npx x", "expected an object"),
        ({"httpUrl ": "http://h"}, 'unknown key "httpUrl ". Did you mean "httpUrl"?'),
        ({"command": "x", "cwd": "/no/such/dir"}, 'the folder "/no/such/dir" does not exist'),
        ({"command": "x", "url": "http://h"}, "Keep one"),
        ({"command": 'x "y'}, "no closing quotation"),
        ({"command": "x", "sandbx": {}}, 'Did you mean "sandbox"?'),
        ({"command": "x", "timeoutSeconds": 0}, "above 0"),
        ({"command": "x", "envFile": "\0"}, "the path of a file"),
        ({"timeout": 10**400}, 'it needs a "command"'),
        ({"url": "localhost:80"}, "a full address"),
        ({"url": "http://h", "type": "grpc"}, '"grpc" is not one of'),
        ({"url": "http://h", "headers": {"K": "a\nb"}}, "one line"),
        ({"url": "http://h", "auth": {"bearer": "t"}}, '"headers" or "oauth"'),
    ],
)
def test_a_broken_entry_hides_no_other(load, entry, cause):
    config = load(f'{{"mcpServers": {{"ok": {{"command": "x"}},\n"bad": {json.dumps(entry)}}}}}')
    assert list(config.servers) == ["ok"]
    assert 'mcp.json:2: server "bad": ' in config.broken["bad"]
    assert cause in config.broken["bad"]


def test_text_that_is_not_unicode(load, monkeypatch):
    monkeypatch.setenv("ODD", "\udcff")
    assert "ODD is not UTF-8" in load({"a": {"command": "${ODD}"}}).broken["a"]
    with pytest.raises(ConfigError, match="only JSON values"):
        load_config({"a": {"command": "\ud800"}})


def test_the_command_exits_with_2_and_one_line(tmp_path):
    (tmp_path / "c.json").write_text('{\n"a": ,}')
    command = [sys.executable, "-m", "vagus", "tools", "--config", tmp_path / "c.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "c.json:2: " in done.stderr


ODD = ("", "x y", "${", "$A", "\0", "~", "http://[", "http://h", "local:.", "sqlite:///", "\ud800")
NESTED = ("rules", "name", "path", "transport", "mcp")
WORDS = st.sampled_from([*ENTRY_KEYS, *Settings.__struct_encode_fields__, *NESTED, *ODD])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
ENTRIES = st.builds(
    lambda kind, rest: {kind: "http://h"} | rest,
    st.sampled_from(["command", "url", "builtin", "openapi"]),
    st.dictionaries(WORDS, VALUES, max_size=2),
)


@SEEDED
@given(ENTRIES, st.dictionaries(WORDS, VALUES, max_size=1))
def test_any_values_give_a_config_or_a_config_error(entry, top):
    with suppress(ConfigError):
        config = load_config(top | {"mcpServers": {"a": entry}})
        assert "a" in (*config.servers, *config.broken, *config.disabled)
        assert msgspec.json.encode([config.servers, config.broken], enc_hook=str)


SAMPLE = (
    '{ // c\n "mcpServers": {"a": {"command": "x", "args": [1, \'y\'],}}, /* d */ model: "local"}'
)
PIECES = st.text("{}[]:,\"'/*\\\n\r\t\ufeff\u2028\xa0\x85\x1c\0u0ae.-+", max_size=3)


@SEEDED
@given(st.lists(st.tuples(st.integers(0, len(SAMPLE)), st.integers(0, 3), PIECES), max_size=3))
def test_any_damaged_text_gives_a_config_or_an_error_that_names_the_file(load, edits):
    text = SAMPLE
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        messages = load(text).broken.values()
    except ConfigError as error:
        messages = [str(error)]
    assert all("mcp.json:" in message for message in messages)


@pytest.mark.parametrize("line_end", ["\n", "\r", "\u2028", "\u2029"])
def test_a_comment_ends_at_any_line_end(load, line_end):
    assert "a" in load(f'{{"a": // note{line_end} {{"command": "x"}}}}').servers


@pytest.mark.parametrize(
    ("name", "content"),
    [("c.toml", "a = " + "1" * 5000), ("c.json", {"agent": {" - at `$.x": 1}})],
    ids=["a long number", "a key like a location"],
)
def test_what_trips_a_library_is_still_a_message_about_the_file(load, name, content):
    with pytest.raises(ConfigError, match=name):
        load(content, name)


def test_a_pasted_code_fence_is_named_and_a_suffix_may_be_in_capitals(load):
    with pytest.raises(ConfigError, match=r"mcp\.json:1: .*code fence"):
        load("```json\n{}\n```")
    assert "a" in load('[mcp_servers.a]\ncommand = "x"', "CONFIG.TOML").servers
