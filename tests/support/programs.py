"""Third-party programs that `scripts/test --full` installs under `.venv/programs`."""

from pathlib import Path

PROGRAMS = Path(__file__).parents[2] / ".venv" / "programs"
NODE_BIN = PROGRAMS / "conda" / "bin"
NODE_MODULES = PROGRAMS / "npm" / "node_modules"


def program(name):
    """The path of an installed program, as text."""
    for folder in ("conda/bin", "npm/node_modules/.bin", "python/bin"):
        if (path := PROGRAMS / folder / name).exists():
            return str(path)
    raise FileNotFoundError(f"{name} is not installed. Run scripts/test --full.")
