"""Ready-made entries for third-party servers, at the versions that Vagus was tested with.

None starts `npx` in the current folder, where an untrusted `.npmrc` could choose what it runs.
"""

import os
import sys
from typing import Any, NamedTuple

from vagus.cli.manage.form import InputField, InputForm, require_consent
from vagus.cli.output import note, warn
from vagus.processes import find_program

_WORKSPACE = "${workspaceFolder}"


class Preset(NamedTuple):
    """A server that `vagus add NAME` can add by name."""

    summary: str
    entry: dict[str, Any]
    key: str = ""  # describes the API key to ask for, if the URL must end in one


PRESETS = {
    "browser": Preset(
        "Drive a browser, through Playwright's server.",
        {
            "command": "npx",
            # Otherwise each action saves a snapshot in the project, which the model does not see.
            "args": [
                "-y",
                "@playwright/mcp@0.0.86",
                "--headless",
                "--isolated",
                "--snapshot-mode=none",
            ],
            "outside": True,
        },
    ),
    "git": Preset(
        "Status, diff, log, commit and branch: the reference server.",
        {
            "command": "uvx",
            "args": ["mcp-server-git@2026.10.19"],
            "cwd": _WORKSPACE,
            "trusted": True,
        },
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
            "args": ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", _WORKSPACE],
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
    """Return a preset's config entry, asking for its API key if it needs one."""
    preset = PRESETS[name]
    entry = dict(preset.entry)
    if preset.key:
        spec = InputField(description=preset.key, is_required=True, is_secret=True)
        entry["url"] += await form.fill("key", spec)
    if name == "browser" and (
        chromium := find_program("chromium") or find_program("chromium-browser")
    ):
        entry["args"] = [*entry["args"], "--executable-path", chromium]  # else it wants Chrome
    if name == "browser" and sys.platform == "linux" and os.geteuid() == 0:
        entry["args"] = [*entry["args"], "--no-sandbox"]
        warn("Chromium has no sandbox for root. Outside a container, run Vagus as another user.")
    return entry


async def offer_shell_without_sandbox(*, yes: bool = False) -> dict[str, Any]:
    """Return what to add to the entry of `shell`. With no sandbox here, the user must agree."""
    from vagus.sandbox.process import why_no_sandbox

    if not (reason := why_no_sandbox()):
        return {}
    mode = "Commands will run with all of your rights, and Vagus will ask you before each one."
    note(f"There is no sandbox here: {reason}")
    if yes:
        note(mode)
    await require_consent(f"{mode} Add it that way?", yes=yes)
    return {"sandbox": False}
