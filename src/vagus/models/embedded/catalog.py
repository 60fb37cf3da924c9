"""The embedded models that Vagus offers by name, smallest first. It imports no native library."""

from typing import NamedTuple


class CatalogModel(NamedTuple):
    """A model for `vagus setup` to offer."""

    name: str  # as a config gives it
    title: str
    download_bytes: float  # at most
    memory_bytes: float  # that it takes while it runs, with the default context
    summary: str  # what to expect of it


CATALOG = (
    CatalogModel(
        "local",
        "SmolLM3-3B",
        download_bytes=6.2e9,
        memory_bytes=3e9,
        summary="For tasks of two or three calls. Check its work.",
    ),
)
