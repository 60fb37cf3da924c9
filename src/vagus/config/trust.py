"""Records the folders whose config, instructions and skills the user has agreed to use."""

import hashlib
from pathlib import Path

from vagus.config.state import read_state, update_state
from vagus.sandbox.folders import FOLDER_FILES, home


def trust_file() -> Path:
    return home() / "trusted-folders.json"


def folder_file(folder: Path) -> Path | None:
    """Return the folder's own config file, if it has one."""
    return next((folder / name for name in FOLDER_FILES if (folder / name).is_file()), None)


def is_trusted(folder: Path, config_text: str) -> bool:
    """Return whether the user trusted this folder with exactly this config ("" for none)."""
    return read_state(trust_file()).get(_key(folder)) == _digest(config_text)


def was_trusted(folder: Path) -> bool:
    """Return whether the user trusted this folder with any version of its config."""
    return _key(folder) in read_state(trust_file())


def grant_trust(folder: Path, config_text: str) -> None:
    """Trust a folder with the config text that the user was shown.

    The file is not read again, because it may have changed since.
    """
    update_state(trust_file(), {_key(folder): _digest(config_text)})


def revoke_trust(folder: Path) -> None:
    update_state(trust_file(), {_key(folder): None})


def _key(folder: Path) -> str:
    return folder.resolve().as_uri()


def _digest(text: str) -> str:
    # A checkout with other line endings is the same config.
    return hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest()
