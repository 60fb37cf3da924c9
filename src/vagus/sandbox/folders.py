"""Where Vagus keeps its own files. A tool reaches only its caller's folder and its scratchpad."""

import hashlib
import os
import re
import sys
from pathlib import Path

FOLDER_FILES = ("vagus.json", ".mcp.json")  # a folder's own config; the first found is used
SCRATCH = "$SCRATCH"  # how a model names its run's scratchpad, in a path or in a command
OUTPUTS = ".outputs"  # the folder in a scratchpad that only Vagus may write

_IS_MAC = sys.platform == "darwin"
_IN_CALLERS_FOLDER = re.compile(r"[/\\]files[/\\]([0-9a-f]{20}[/\\].+)", re.DOTALL)


def home() -> Path:
    """Return the folder for all state: config, database, macros, indexes, logs and tokens."""
    if chosen := os.environ.get("VAGUS_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return _ignoring_xdg_on_mac(
        platformdirs.user_data_path("vagus", appauthor=False), "Application Support"
    )


def private_folder(name: str) -> Path:
    """Return a folder in the home, after creating it for this user alone if need be."""
    folder = home() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def session_prefix(session: str) -> str:
    """Return how the names of a run's folders begin, so that deleting the run can find them."""
    return hashlib.sha256(os.fsencode(session)).hexdigest()[:16]


def cache() -> Path:
    """Return the folder for downloaded and converted models, which every home shares."""
    if chosen := os.environ.get("VAGUS_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return _ignoring_xdg_on_mac(platformdirs.user_cache_path("vagus", appauthor=False), "Caches")


def _ignoring_xdg_on_mac(usual: Path, library_folder: str) -> Path:
    """On a Mac, ignore the XDG variables, which a terminal has and an app does not.

    A folder that exists where they point is still used, as it holds the user's data.
    """
    if not _IS_MAC or usual.is_dir():
        return usual
    return Path.home() / "Library" / library_folder / "vagus"


def callers_folders() -> Path:
    """Return the folder that holds a folder of files for each caller."""
    return home().resolve() / "files"


def caller_folder(name: str) -> Path:
    """Return the folder of one caller's uploads. Only their calls can reach it."""
    return callers_folders() / hashlib.sha256(os.fsencode(name)).hexdigest()[:20]


def callers_file(stored: str) -> Path | None:
    """Return where a caller's file is now, or None if a stored path is not of such a file.

    The path may be from before the home was moved or restored, or from another replica's home.
    """
    found = _IN_CALLERS_FOLDER.search(stored)
    return callers_folders().joinpath(*re.split(r"[/\\]", found[1])) if found else None


def notes_folder(name: str) -> Path:
    """Return the folder with all the notes of a caller other than the local user."""
    return home() / "memory" / "callers" / unique_name(name, name)


def unique_name(label: str, identity: str) -> str:
    """Return a file name that shows a label, and differs for each identity."""
    readable = re.sub(r"\W+", "-", label)[:40]
    return f"{readable}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]}"


def scratchpad(run_id: str) -> Path:
    """Return the folder that a run's agents and bundled tools share. It may not exist yet."""
    return home() / "runs" / run_id


def in_a_scratchpad(path: str) -> bool:
    """Return whether a real path lies in the scratchpad of some run."""
    return Path(path).is_relative_to(os.path.realpath(scratchpad("")))
