"""The files that a command needs in order to start, so that a sandbox can show just those."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

_SCRIPT_SUFFIXES = frozenset({".py", ".js", ".mjs", ".cjs", ".ts", ".jar", ".dll", ".rb", ".sh"})
_MAX_LINKS = 16


def own_python() -> list[Path]:
    """This interpreter, its packages and Vagus itself."""
    return [*_installation(Path(sys.executable)), Path(sys.base_prefix), Path(__file__).parents[1]]


def needed_by(argv: Sequence[str], cwd: Path) -> list[Path]:
    """The installation of the program and of its interpreter, and the script that it is given."""
    needed = own_python() if argv[0] == sys.executable else []
    if found := shutil.which(cwd / argv[0] if os.sep in argv[0] else argv[0]):
        needed += _installation(Path(found))
        if interpreter := _interpreter(Path(found)):
            needed += _installation(interpreter)
    for argument in argv[1:]:
        script = cwd / argument
        if script.suffix in _SCRIPT_SUFFIXES and os.path.isfile(script):  # noqa: PTH113 long names
            return [*needed, *_installation(script)]
    return needed


def _installation(program: Path) -> Iterator[Path]:
    """A program, what it links to, and the packages that each was installed with."""
    for _ in range(_MAX_LINKS):
        yield program
        if packages := _packages(program):
            yield packages
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _packages(program: Path) -> Path | None:
    for folder in reversed(program.parents):
        if folder.name == "node_modules":
            return folder
    home = Path.home()
    prefix = program.parent.parent
    if program.parent.name in ("bin", "shims") and prefix != home / ".local":
        installed = any((prefix / name).exists() for name in ("lib", "shims"))
        return prefix if installed and not home.is_relative_to(prefix) else None
    # A script may import its neighbours, but in the home folder those are the user's documents.
    private = program.is_relative_to(home) or home.is_relative_to(program.parent)
    return None if private or program.parent == Path("/tmp") else program.parent


def _interpreter(program: Path) -> Path | None:
    with program.open("rb") as file:
        line = file.readline(512)
    if not line.startswith(b"#!"):
        return None
    words = os.fsdecode(line[2:]).split()
    name = next((word for word in words if Path(word).name not in ("env", "-S")), "")
    return Path(found) if (found := shutil.which(name)) else None
