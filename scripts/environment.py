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

_PIP = [str(PYTHON), "-m", "pip", "install", "-qq", "--disable-pip-version-check", "--no-compile"]
_PIP += ["--constraint", "constraints.txt"]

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
    what = f"Installing Vagus{target[1:]} into .venv, which takes a minute or two the first time"
    print(f"{what}...", file=sys.stderr, flush=True)
    if not _pip_succeeds("--editable", target):
        _install_piecemeal(project, extras)
    if os.name == "nt":
        link_source_in_ascii(VENV / "Lib" / "site-packages")
    # On every core, which pip would not use. Some packages ship files that do not compile.
    print("Compiling...", file=sys.stderr, flush=True)
    libraries = VENV / ("Lib" if os.name == "nt" else "lib")
    compiling = [PYTHON, "-W", "ignore", "-m", "compileall", "-qq", "-j0", "-x", r"[/\\]tests[/\\]"]
    subprocess.call([*compiling, ROOT / "src", libraries], stdin=subprocess.DEVNULL)
    _STAMP.write_text(f"{' '.join(extras)}\n{_inputs()}", encoding="utf-8")


def optional_packages():
    """The native packages that Vagus runs without."""
    import runpy

    modules = runpy.run_path(str(ROOT / "src" / "vagus" / "extras.py"))["OPTIONAL"]
    return [package for package, _ in modules.values()]


def split_requirements(project, extras=()):
    """Return the requirements that Vagus and these extras cannot do without, and the others."""
    import re

    needed, optional, packages = [], [], optional_packages()
    for each in project["dependencies"]:
        (optional if re.match(r"[\w.-]+", each)[0] in packages else needed).append(each)
    pending = list(extras)
    while pending:
        for each in project["optional-dependencies"][pending.pop()]:
            if own := re.fullmatch(r"vagus\[(.+)\]", each):
                pending += own[1].split(",")
            else:
                needed.append(each)
    return needed, optional


def _pip_succeeds(*words):
    """Try an install quietly. No optional package is compiled, which could take an hour."""
    import subprocess

    command = [*_PIP, "--only-binary", ",".join(optional_packages()), *words]
    return not subprocess.run(command, input=b"", capture_output=True, cwd=ROOT).returncode


def _install_piecemeal(project, extras):
    """Install what Vagus cannot do without, and then each optional package that has a wheel.

    A requirement cannot say "but not on Alpine", so pip cannot do this on its own.
    """
    needed, optional = split_requirements(project, extras)
    step("That failed. Installing only what Vagus cannot do without", *_PIP, *needed, cwd=ROOT)
    for requirement in optional:
        if not _pip_succeeds(requirement):
            name = requirement.partition(">")[0]
            print(f"Left out {name}. A feature that needs it will say so.", file=sys.stderr)
    step("Installing Vagus itself", *_PIP, "--no-deps", "--editable", ".", cwd=ROOT)


def link_source_in_ascii(packages):
    """Make the editable install name the source by a relative path, which is all ASCII.

    Its `.pth` file is written in UTF-8, and Python before 3.13 reads it in Windows's code page.
    """
    for file in packages.glob("*vagus.pth"):
        file.write_text(os.path.relpath(ROOT / "src", packages), encoding="ascii")
