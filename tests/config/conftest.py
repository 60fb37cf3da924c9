import json

import pytest

from vagus.config.loading import load_config


@pytest.fixture
def load(tmp_path):
    """Saves text or values as a config file, and loads it."""

    def save_and_load(content, name="mcp.json", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        path.write_text(text, encoding=encoding, newline="")
        return load_config(path)

    return save_and_load


@pytest.fixture
def server(load):
    """The server that one entry makes."""

    def from_entry(entry, **top):
        config = load({"mcpServers": {"a": entry}, **top})
        assert not config.broken and not config.warnings
        return config.servers["a"]

    return from_entry
