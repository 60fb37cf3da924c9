"""Optional features, whose libraries are installed on request."""

import shlex
import sys
from pathlib import Path


def install_command(extra: str) -> str:
    """The command that adds an extra to this very installation."""
    clone = Path(__file__).parents[2]
    script = clone / "scripts" / "vagus"
    if script.exists() and Path(sys.prefix) == clone / ".venv":
        return shlex.join([str(script), "--install", extra])
    project = clone if (clone / "pyproject.toml").exists() else "PATH_TO_VAGUS"
    return shlex.join([sys.executable, "-m", "pip", "install", f"{project}[{extra}]"])
