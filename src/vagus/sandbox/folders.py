"""Where Vagus keeps its own files. No tool may reach any of them."""

import os
from pathlib import Path

FOLDER_FILES = ("vagus.json", ".mcp.json")  # a folder's own config; the first found is used


def home() -> Path:
    """Return the folder for all state: config, database, macros, indexes, logs and tokens."""
    if chosen := os.environ.get("VAGUS_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("vagus", appauthor=False)


def cache() -> Path:
    """Return the folder for downloaded and converted models, which every home shares."""
    if chosen := os.environ.get("VAGUS_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("vagus", appauthor=False)
