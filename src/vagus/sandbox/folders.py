"""Where Vagus keeps its own files. No tool may reach any of them."""

import os
from pathlib import Path

FOLDER_FILES = ("vagus.json", ".mcp.json")  # the config that a folder brings: the first found


def home() -> Path:
    """All state: the user's config, the database, macros, indexes, logs and tokens."""
    if chosen := os.environ.get("VAGUS_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("vagus", appauthor=False)


def cache() -> Path:
    """Downloaded and converted models, which a new home does not fetch again."""
    if chosen := os.environ.get("VAGUS_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("vagus", appauthor=False)
