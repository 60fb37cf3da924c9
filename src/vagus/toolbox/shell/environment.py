"""Chooses the shell, the Python and the variables that a command gets in a project."""

import os
import shutil
import sys
from pathlib import Path

from vagus.windows import CMD

_PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
_PYTHON = "python.exe" if sys.platform == "win32" else "python"
_UNATTENDED = {
    "PYTHONUNBUFFERED": "1",  # or a stopped script would lose what it had printed
    "PYTHONIOENCODING": "utf-8",  # on Windows, printing to a pipe fails on most of Unicode
    "PYTHONDONTWRITEBYTECODE": "1",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
}


def shell() -> str:
    """Return the program that runs a command line: bash where there is one."""
    if sys.platform == "win32":
        return CMD
    return shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh"


def project_python(root: Path) -> Path | None:
    """Return the interpreter of the project's environment, or else of the one that is active."""
    folders = [root / name for name in (".venv", "venv", "env", ".env")]
    own = [folder for folder in folders if (folder / "pyvenv.cfg").is_file()]
    active = [
        Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)
    ]
    interpreters = (folder / _PROGRAMS / _PYTHON for folder in (*own, *active))
    return next((each for each in interpreters if each.exists()), None)


def variables(root: Path) -> dict[str, str]:
    """Return a command's environment, with the project's Python first on the `PATH`."""
    found = {name: text for name, text in os.environ.items() if not name.startswith("VAGUS_")}
    python = project_python(root)
    if python and python.is_relative_to(root):
        found["VIRTUAL_ENV"] = str(python.parents[1])
        found["PATH"] = os.pathsep.join([str(python.parent), found.get("PATH", os.defpath)])
    return found | _UNATTENDED
