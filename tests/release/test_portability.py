"""What can be checked of macOS and Windows on another system."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
POSIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "uvloop"}


def test_nothing_posix_only_is_needed_at_import():
    found = []
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) else []
            found += [(path.name, name) for name in names if name in POSIX_ONLY]
    assert found == []


@pytest.mark.full
@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_the_dependencies_have_wheels(platform):
    resolve = [sys.executable, "-m", "uv", "pip", "compile", "-q", "pyproject.toml"]
    choices = ["--constraint", "constraints.txt", "--only-binary", ":all:"]
    done = subprocess.run(
        [*resolve, *choices, "--python-platform", platform, "--python-version", "3.11"],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "xllamacpp==" in done.stdout
