"""Where Vagus keeps its own files. No tool may reach into either place."""

import os
from pathlib import Path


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
