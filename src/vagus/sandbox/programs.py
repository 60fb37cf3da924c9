"""Finds the files that a program needs in order to start: its installation and its packages."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from vagus.sandbox.roots import real

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store")

_SCRIPT_SUFFIXES = frozenset({".py", ".js", ".mjs", ".cjs", ".ts", ".jar", ".dll", ".rb", ".sh"})
_MAX_LINKS = 16
_DISTRIBUTION_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_PERSONAL_FOLDERS = ("Desktop", "Documents", "Downloads", ".config", ".local", ".local/share")
# What the programs in a folder of the PATH load from elsewhere: the variable that says where,
# the usual place in the home folder, and the parts of it that hold no credentials.
_COMPANIONS = {
    "cargo": [("RUSTUP_HOME", ".rustup", "."), ("CARGO_HOME", ".cargo", "registry git env")],
    "go": [("GOPATH", "go", "pkg/mod")],
    "node": [("NVM_DIR", ".nvm", "nvm.sh alias versions"), ("VOLTA_HOME", ".volta", "tools")],
    "pyenv": [("PYENV_ROOT", ".pyenv", ".")],
    "asdf": [("ASDF_DATA_DIR", ".asdf", "."), ("", ".tool-versions", ".")],
    "uv": [("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ".")],
}


def python_paths() -> list[Path]:
    """Return the paths of this interpreter, its packages and Vagus itself."""
    return [*_installation(Path(sys.executable)), Path(sys.base_prefix), Path(__file__).parents[1]]


def required_paths(argv: Sequence[str], cwd: Path, writable: Sequence[Path]) -> list[Path]:
    """Return the paths that a command needs: its program, its script, and what those import.

    What lies in a `writable` folder is not asked where its packages are, as the program itself
    could have written the answer.
    """
    needed = python_paths() if argv[0] == sys.executable else []
    if found := shutil.which(cwd / argv[0] if os.sep in argv[0] else argv[0]):
        needed += _installation(Path(found))
        if interpreter := _interpreter(Path(found)):
            needed += [*_installation(interpreter), *_neighbours(real(found))]
    for argument in argv[1:]:
        script = cwd / argument
        if script.suffix in _SCRIPT_SUFFIXES and os.path.isfile(script):
            needed += [*_installation(script), *_neighbours(real(script))]
            break
    for folder in dict.fromkeys(needed):
        if not any(real(folder).is_relative_to(each) for each in writable):
            needed += [path for path in _linked_packages(folder) if not _is_personal(real(path))]
    return needed


def toolchain_paths(environment: Mapping[str, str], writable: Sequence[Path]) -> list[Path]:
    """Return the folders on the `PATH`, and the installations that their programs belong to."""
    paths: list[Path] = []
    system = tuple(f"{folder}/" for folder in SYSTEM_FOLDERS)
    for entry in dict.fromkeys(environment.get("PATH", "").split(os.pathsep)):
        folder = Path(entry)
        if not folder.is_absolute() or not os.path.isdir(folder) or _is_personal(real(folder)):
            continue
        if any(at.is_relative_to(each) for each in writable for at in (folder, real(folder))):
            continue  # a command could have put links there
        paths += [folder, *_package_folders(folder / "program")]
        with suppress(OSError), os.scandir(folder) as programs:
            for program in programs:
                is_followed = program.is_symlink() and entry not in _DISTRIBUTION_PROGRAMS
                if is_followed and not os.path.realpath(program).startswith(system):
                    paths += _installation(Path(program.path))
                for variable, usual, parts in _COMPANIONS.get(program.name, ()):
                    place = Path(environment.get(variable) or Path.home() / usual)
                    paths += [place / part for part in parts.split()]
    return [
        path
        for path in dict.fromkeys(paths)
        if not (str(path).startswith(system) and os.path.realpath(path).startswith(system))
    ]


def base_python_paths(interpreter: Path) -> list[Path]:
    """Return the Python that a virtual environment's interpreter leads to.

    A command may have made the link, so nothing counts but a real installation of Python.
    """
    target = real(interpreter)
    prefix = target.parent.parent
    libraries = [file.parent for file in prefix.glob("lib*/p*y*[0-9]*/os.py")]
    if not target.name.startswith(("python", "pypy")) or not libraries:
        return []
    links = [path for path in _link_chain(interpreter) if real(path) == target]
    return [*links, *(libraries if _is_personal(prefix) else [prefix])]


def _link_chain(program: Path) -> Iterator[Path]:
    for _ in range(_MAX_LINKS):
        yield program
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _installation(program: Path) -> Iterator[Path]:
    """Yield a program, each target of its symlinks, and the package folders of each."""
    for step in _link_chain(program):
        yield step
        yield from _package_folders(step)


def _package_folders(program: Path) -> list[Path]:
    """Return the folders that were installed with a program, but none with private files."""
    for folder in reversed(program.parents):
        if folder.name == "node_modules":
            return [folder]
    prefix = program.parent.parent
    if program.parent.name not in ("bin", "shims"):
        in_home = program.is_relative_to(Path.home())
        return [] if in_home or _is_personal(program.parent) else [program.parent]
    if (prefix / "shims").is_dir() and not _is_personal(prefix):  # a version manager
        return [prefix]
    libraries = [prefix / name for name in ("lib", "libexec") if (prefix / name).is_dir()]
    is_project = (prefix / ".git").exists()
    return [prefix] if libraries and not is_project and not _is_personal(prefix) else libraries


def _neighbours(script: Path) -> Iterator[Path]:
    """Yield the folders that a script may import from: its own, its package's, `node_modules`."""
    if not _is_personal(script.parent):
        yield script.parent
    in_package = False
    for folder in script.parents:
        if (folder / "node_modules").is_dir() and script.suffix != ".py":
            yield folder / "node_modules"
        if not in_package and (folder / "package.json").is_file() and script.suffix != ".py":
            in_package = True
            yield folder / "package.json" if _is_personal(folder) else folder


def _linked_packages(folder: Path) -> Iterator[Path]:
    """Yield the sources of the packages that are installed editable, or linked, in a folder."""
    if folder.name == "node_modules":
        packages = (*folder.glob("*"), *folder.glob("@*/*"))
        yield from (package for package in packages if package.is_symlink())
    for site in folder.glob("lib/python*/site-packages"):
        for file in site.glob("*.pth"):
            lines = file.read_text(errors="replace").splitlines()
            yield from _existing(site / line for line in lines if line.startswith(("/", ".")))
        for file in site.glob("*.dist-info/direct_url.json"):
            with suppress(ValueError, KeyError):
                origin = json.loads(file.read_bytes())
                if origin["dir_info"]["editable"]:
                    yield Path(unquote(urlsplit(origin["url"]).path))


def _existing(paths: Iterable[Path]) -> Iterator[Path]:
    return (Path(os.path.normpath(path)) for path in paths if os.path.isdir(path))


def _is_personal(folder: Path) -> bool:
    """Return whether a folder holds the user's files at large, and not one program's."""
    user_home = real(Path.home())
    usual = {Path("/tmp"), *(user_home / name for name in _PERSONAL_FOLDERS)}
    return real(folder) in usual or user_home.is_relative_to(real(folder))


def _interpreter(program: Path) -> Path | None:
    """Return the interpreter that a script's `#!` line names, if any."""
    with program.open("rb") as file:
        line = file.readline(512)
    if not line.startswith(b"#!"):
        return None
    words = os.fsdecode(line[2:]).split()
    name = next((word for word in words if Path(word).name not in ("env", "-S")), "")
    return Path(found) if (found := shutil.which(name)) else None
