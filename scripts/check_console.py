"""Lint and type-check the console's JavaScript. `--write` formats it and makes the safe fixes."""

import os
import subprocess
import sys

import programs
from environment import ROOT


def main(words):
    programs.install_conda()
    programs.install_console_checks()
    tools = programs.PROGRAMS / "console" / "node_modules" / ".bin"
    path = f"{programs.PROGRAMS / 'conda' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    commands = [
        [tools / "biome", "check", "--error-on-warnings", *words],
        [tools / "tsc", "--project", "jsconfig.json"],
    ]
    statuses = [subprocess.call(it, cwd=ROOT, env=os.environ | {"PATH": path}) for it in commands]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
