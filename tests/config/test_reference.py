import json

import jsonschema_rs
import pytest

from scripts.config_reference import DOCS, generated
from vagus.config.entries import ENTRY_KEYS

FULL = {
    "model": {"name": "openai-chat:m", "baseUrl": "http://h/v1", "toolCalling": "prompted"},
    "mcpServers": {
        "git": {"command": "uvx", "env": {"N": 1}, "outside": ["a*"], "sandbox": {"write": ["."]}},
        "crm": {"url": "https://h/mcp", "headers": {"K": "v"}, "oauth": {"scopes": ["a"]}},
        "files": {"builtin": "files", "options": {"roots": ["."]}, "disabled": False},
        "pets": {"openapi": "pets.yaml", "baseUrl": "https://h", "auth": {"apiKey": "k"}},
    },
    "profiles": {"quick": {"model": "local"}},
    "policy": {"default": "ask", "rules": [{"tool": "git__*", "action": "allow"}]},
    "gateway": {"auth": "keys"},
}


@pytest.fixture(scope="module")
def schema():
    return json.loads((DOCS / "vagus.schema.json").read_text(encoding="utf-8"))


def test_the_reference_and_the_schema_match_the_code():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert not stale, "Run: python -m scripts.config_reference"


def test_the_schema_takes_what_vagus_takes(schema, load):
    assert list(load(FULL).servers) == list(FULL["mcpServers"])
    jsonschema_rs.validate(schema, FULL, offline=True)
    assert set(schema["$defs"]["Server"]["properties"]) == set(ENTRY_KEYS)


@pytest.mark.parametrize(
    "wrong",
    [
        {"toolSearch": "maybe"},
        {"mcpServers": {"a": {"comand": "x"}}},
        {"policy": {"rules": [{"tool": "a"}]}},
    ],
)
def test_the_schema_flags_mistakes(schema, wrong):
    assert not jsonschema_rs.is_valid(schema, wrong, offline=True)
