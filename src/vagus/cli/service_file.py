"""Writes the file with which systemd or launchd keeps `vagus serve` running."""

import json
import os
import plistlib
import sys
from pathlib import Path
from typing import Literal

from vagus.sandbox.folders import home

ServiceManager = Literal["systemd", "launchd"]

HOW_TO_INSTALL = {
    "systemd": "Save it as ~/.config/systemd/user/vagus.service, and run:\n"
    "  systemctl --user enable --now vagus && loginctl enable-linger",
    "launchd": "Save it as ~/Library/LaunchAgents/vagus.plist, and run:\n"
    "  launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/vagus.plist",
}

_VARIABLES = ("PATH", "VAGUS_HOME", "VAGUS_CACHE")  # keys stay out of the file


def service_file(manager: ServiceManager, config: Path | None) -> str:
    """Return a service that serves from this folder, with this installation, home and config."""
    command = [sys.executable, "-P", "-m", "vagus.cli", "serve"]
    if config:
        command += ["--config", str(config.expanduser().absolute())]
    variables = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    if manager == "launchd":
        service = {
            "Label": "vagus",
            "ProgramArguments": command,
            "WorkingDirectory": str(Path.cwd()),
            "EnvironmentVariables": variables,
            "KeepAlive": True,
            "StandardErrorPath": str(home() / "serve.log"),
        }
        return plistlib.dumps(service).decode().rstrip()
    lines = [
        "[Unit]",
        "Description=Vagus, with its schedules",
        "",
        "[Service]",
        f"ExecStart={' '.join(map(_quoted, command)).replace('$', '$$')}",
        f"WorkingDirectory={Path.cwd()}",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
        "Restart=always",
        "RestartSec=5",
        "KillMode=mixed",  # only Vagus gets the stop signal, so calls in flight can end
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(line.replace("%", "%%").replace("\n", "\\n") for line in lines)


def _quoted(word: str) -> str:
    """Quote a word for systemd, whose escapes are C's, like JSON's."""
    return json.dumps(word, ensure_ascii=False)
