"""The checkout's own `.venv`: made on first use, and brought up to date when its inputs change.

Every launch passes through `ensure`, so the modules that only an install needs are imported late.
"""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")

_STAMP = VENV / "installed.txt"  # a line of extras, and then the inputs that it was made from


def ensure(*extras):
    """Make sure that Vagus is installed, with these extras beside any that it already has."""
    if _missing(extras) is None:
        return
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Vagus needs Python 3.11 or later, and {sys.executable} is older.")
    import sqlite3

    VENV.mkdir(exist_ok=True)
    # A lock that works on every system, and that dies with its process.
    lock = sqlite3.connect(VENV / "lock", timeout=3600, isolation_level=None)
    try:
        lock.execute("BEGIN EXCLUSIVE")
        if (wanted := _missing(extras)) is not None:
            _install(wanted)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        lock.close()


def step(what, *command, **options):
    """Run one step of an install. Its output goes to stderr, as stdout is for results."""
    import subprocess

    print(f"{what}...", file=sys.stderr, flush=True)
    words = [str(word) for word in command]
    if subprocess.call(words, stdin=subprocess.DEVNULL, stdout=sys.stderr, **options):
        sys.exit(f"{what} failed, for the reason above. Mend that, and run this again.")


def _missing(extras):
    """All the extras to install, or None if nothing is to be done."""
    stamp = _STAMP.read_text(encoding="utf-8") if _STAMP.exists() else ""
    installed, _, inputs = stamp.partition("\n")
    wanted = {*installed.split(), *extras}
    current = inputs == _inputs() and wanted == set(installed.split()) and PYTHON.exists()
    return None if current else sorted(wanted)


def _inputs():
    files = (ROOT / "pyproject.toml", ROOT / "constraints.txt")
    return "\n".join([str(ROOT), *(file.read_text(encoding="utf-8") for file in files)])


def _install(extras):
    import subprocess
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    known = project["optional-dependencies"]
    if unknown := [extra for extra in extras if extra not in known]:
        print(f'There is no extra "{unknown[0]}". Choose from: {", ".join(known)}', file=sys.stderr)
        sys.exit(2)

    if not (PYTHON.exists() and _STAMP.exists()):
        step("Creating .venv", sys.executable, "-m", "venv", VENV)
    target = f".[{','.join(extras)}]" if extras else "."
    step(
        f"Installing Vagus{target[1:]} into .venv, which takes a minute or two the first time",
        *(PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check"),
        *("--no-compile", "--constraint", "constraints.txt", "--editable", target),
        cwd=ROOT,
    )
    # On every core, which pip would not use. Some packages ship files that do not compile.
    print("Compiling...", file=sys.stderr, flush=True)
    libraries = VENV / ("Lib" if os.name == "nt" else "lib")
    compiling = [PYTHON, "-W", "ignore", "-m", "compileall", "-qq", "-j0", "-x", r"[/\\]tests[/\\]"]
    subprocess.call([*compiling, ROOT / "src", libraries], stdin=subprocess.DEVNULL)
    _STAMP.write_text(f"{' '.join(extras)}\n{_inputs()}", encoding="utf-8")
