"""Optional features, whose libraries are installed on request."""

import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

_CLONE = Path(__file__).parents[2]


def install_command(extra: str) -> str:
    """Return the shell command that adds an extra to the running installation."""
    script = _CLONE / "scripts" / "vagus"
    if script.exists() and Path(sys.prefix) == _CLONE / ".venv":
        return _command_line([str(script), "--install", extra])
    if find_spec("pip"):
        return _command_line([sys.executable, "-m", "pip", "install", *_libraries(extra)])
    # The environments that uv makes have no pip.
    return _command_line(["uv", "pip", "install", "--python", sys.executable, *_libraries(extra)])


def is_installed(extra: str) -> bool:
    """Return whether every library of an extra is there, without importing any."""
    from importlib import metadata

    names = (re.split(r"[^\w.-]", each)[0] for each in _libraries(extra))
    return all(name and any(metadata.distributions(name=name)) for name in names)


def _libraries(extra: str) -> list[str]:
    """Return an extra's requirements by their own names, and not as `vagus[extra]`.

    That name may be someone else's on an index, and the wheel or URL that Vagus came from may be
    gone, or hold a password.
    """
    from importlib import metadata

    try:
        requirements = [each.partition(";") for each in metadata.requires("vagus") or ()]
    except metadata.PackageNotFoundError:  # it runs from a clone that was never installed
        return [f"{_CLONE}[{extra}]"]
    wanted = f'extra == "{extra}"'
    return [name.strip() for name, _, marker in requirements if wanted in marker.replace("'", '"')]


def _command_line(words: list[str]) -> str:
    if sys.platform == "win32":
        from subprocess import list2cmdline

        return list2cmdline(words)
    return shlex.join(words)
