"""Optional features, whose libraries are installed on request."""

import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

_CLONE = Path(__file__).parents[2]

# The native libraries that Vagus runs without, as some systems have no build of them. Each module
# has its package's name, and the feature that needs it.
OPTIONAL = {
    "cel": ("common-expression-language", 'A rule\'s "when"'),
    "duckdb": ("duckdb", "Querying tables"),
    "onnx": ("onnx", "Search by meaning"),
    "onnxruntime": ("onnxruntime", "A local model for search or scans"),
    "pydantic_monty": ("pydantic-monty", "Running macros and code"),
    "rjieba": ("rjieba", "Search"),
    "tantivy": ("tantivy", "Search"),
    "xllamacpp": ("xllamacpp", "The embedded model"),
}


def missing_library(*modules: str) -> str | None:
    """Return what to tell the user if one of these `OPTIONAL` modules is not installed."""
    for module in modules:
        if not (sys.modules.get(module) or find_spec(module)):
            package, feature = OPTIONAL[module]
            return (
                f"{feature} needs {package}, which is not installed, and may have no build for "
                f"this system. To try, run: {_pip_install([package])}"
            )
    return None


def explain_import_error(error: ModuleNotFoundError) -> str | None:
    """Return `missing_library`'s message, if this error is the import of an `OPTIONAL` module."""
    return missing_library(error.name) if error.name in OPTIONAL else None


def install_command(extra: str) -> str:
    """Return the shell command that adds an extra to the running installation."""
    script = _CLONE / "scripts" / "vagus"
    if script.exists() and Path(sys.prefix) == _CLONE / ".venv":
        python = ["python"] if sys.platform == "win32" else []  # it knows no `#!`
        return _command_line([*python, str(script), "--install", extra])
    return _pip_install(_libraries(extra))


def _pip_install(libraries: list[str]) -> str:
    if find_spec("pip"):
        return _command_line([sys.executable, "-m", "pip", "install", *libraries])
    # The environments that uv makes have no pip.
    return _command_line(["uv", "pip", "install", "--python", sys.executable, *libraries])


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
        # Unquoted, the > of a version would send the output to a file.
        return " ".join(f'"{word}"' if re.search(r"[\s<>&|,;]", word) else word for word in words)
    return shlex.join(words)
