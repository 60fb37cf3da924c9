"""Windows CPython and Vagus's Windows wheels, set up to run under Wine for the full tests."""

import os
import shutil
import subprocess
import tomllib

from environment import BIN, ROOT, step

# From 3.12 on, Python asks WMI for the system's version, which Debian 12's Wine cannot answer.
PYTHON = "3.11"

# Rust's standard library imports ProcessPrng, which that Wine lacks. This is a library with no
# code, which forwards the name to the older function that does the same.
_FORWARDER = "LIBRARY bcryptprimitives\nEXPORTS ProcessPrng = advapi32.SystemFunction036\n"


def inputs():
    """What the installation is made from, as words: it is made again when they change."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pins = (ROOT / "constraints.txt").read_text(encoding="utf-8")
    return [PYTHON, *" ".join(project["dependencies"]).split(), *pins.split()]


def install(_what, folder, _inputs):
    """Fill `folder` with Python, in `python`, and a Windows file system for Wine, in `prefix`."""
    python = folder / "python"
    step(
        f"Installing Python {PYTHON} for Windows",
        *("micromamba", "create", "-qy", "-p", python, "--platform", "win-64"),
        *("-c", "conda-forge", f"python={PYTHON}"),
    )
    step(
        "Installing the wheels for Windows",
        *(BIN / "uv", "pip", "install", "-q", "--target", python / "Lib" / "site-packages"),
        *("--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON),
        *("--only-binary", ":all:", "-c", "constraints.txt", "-r", "pyproject.toml"),
        cwd=ROOT,
    )
    programs = python / "Lib" / "site-packages" / "bin"  # where `--target` puts them
    shutil.copytree(programs, python / "Scripts", dirs_exist_ok=True)
    environment = os.environ | {"WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all"}
    step("Setting up Wine", "wine", "winecfg", "/v", "win10", env=environment)
    subprocess.call(["wineserver", "--wait"], env=environment)  # until it has saved its registry
    (folder / "forwarder.def").write_text(_FORWARDER, encoding="ascii")
    step(
        "Linking bcryptprimitives.dll",
        *("x86_64-w64-mingw32-ld", "--shared", "--entry=0", folder / "forwarder.def"),
        *("-o", folder / "prefix/drive_c/windows/system32/bcryptprimitives.dll"),
    )
