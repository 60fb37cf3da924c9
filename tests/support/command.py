"""The installed `vagus` command, run as a user runs it."""

import json
import subprocess
import sys
from pathlib import Path

VAGUS = str(Path(sys.executable).with_name("vagus"))
NOTES = {
    "command": sys.executable,
    "args": ["-IS", str(Path(__file__).with_name("notes_server.py"))],
}


def vagus(*words, stdin="", cwd=None):
    command = [VAGUS, *map(str, words)]
    return subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, encoding="utf-8")


def write_config(folder, **config):
    path = folder / "vagus.json"
    path.write_text(json.dumps(config), encoding="utf-8")
    return path


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
