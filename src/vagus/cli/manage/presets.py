"""Entries for well-kept servers that Vagus does not bundle, at versions that it was tested with.

None starts `npx` in the current folder, where a stranger's `.npmrc` would choose what it runs.
"""

import shutil
from typing import Any, NamedTuple

from vagus.cli.manage.form import InputField, InputForm

_HERE = "${workspaceFolder}"


class Preset(NamedTuple):
    summary: str
    entry: dict[str, Any]
    key: str = ""  # what to ask for, where the URL ends in a key


PRESETS = {
    "browser": Preset(
        "Drive a browser, through Playwright's server.",
        {
            "command": "npx",
            "args": ["-y", "@playwright/mcp@0.0.86", "--headless", "--isolated"],
            "outside": True,
        },
    ),
    "git": Preset(
        "Status, diff, log, commit and branch: the reference server.",
        {"command": "uvx", "args": ["mcp-server-git@2026.10.19"], "cwd": _HERE, "trusted": True},
    ),
    "time": Preset(
        "The time in any zone: the reference server.",
        {"command": "uvx", "args": ["mcp-server-time@2026.10.19"], "trusted": True},
    ),
    "memory": Preset(
        "A knowledge graph that lasts between runs: the reference server.",
        {
            "command": "npx",
            "args": ["-y", "@modelcontextprotocol/server-memory@2026.8.31"],
            # By default the graph is kept inside the package, where an upgrade loses it.
            "env": {"MEMORY_FILE_PATH": "${userHome}/.mcp-memory.jsonl"},
            "trusted": True,
        },
    ),
    "filesystem": Preset(
        "Files in the current folder: the reference server.",
        {
            "command": "npx",
            "args": ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", _HERE],
            "trusted": True,
        },
    ),
    "amap": Preset(
        "Places, routes and weather in China, from Amap (高德地图).",
        {"url": "https://mcp.amap.com/mcp?key=", "outside": True},
        key="A Web service key (Web 服务) from https://lbs.amap.com",
    ),
}


async def preset_entry(name: str, form: InputForm) -> dict[str, Any]:
    preset = PRESETS[name]
    entry = dict(preset.entry)
    if preset.key:
        blank = InputField(description=preset.key, is_required=True, is_secret=True)
        entry["url"] += await form.fill("key", blank)
    if name == "browser" and (
        chromium := shutil.which("chromium") or shutil.which("chromium-browser")
    ):
        entry["args"] = [*entry["args"], "--executable-path", chromium]  # else it wants Chrome
    return entry
