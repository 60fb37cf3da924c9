"""A service's OpenAPI document, with its manifest and the files that it refers to."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

from vagus.protocol.result import Json
from vagus.protocol.revisions import object_at
from vagus.protocol.schemas import resolve_reference
from vagus.sources.openapi.parsing import MAX_BYTES, InvalidDocument, items, parse

MAX_FILES = 1000

Download = Callable[[str], Awaitable[bytes]]

_MAX_HOPS = 32
_SUFFIXES = (".json", ".yaml", ".yml")
_UNUSED = ("responses", "examples")  # no tool needs the files that these refer to


@dataclass(frozen=True)
class Description:
    """An OpenAPI document, with every file that it refers to already loaded."""

    url: str  # of the main document
    files: dict[str, Json]  # by URL. Every `$ref` in them is absolute.
    manifest: Json

    @property
    def root(self) -> Json:
        return self.files[self.url]

    def target(self, reference: str) -> Any:
        """Return what a `$ref` points to, or `{}`."""
        url, _, pointer = reference.partition("#")
        return resolve_reference(self.files.get(url, {}), f"#{pointer}")

    def follow(self, value: Any) -> Json:
        """Return an object or, for a `$ref`, its target with the object's own keys laid over."""
        node = object_at(value)
        for _ in range(_MAX_HOPS):
            if not isinstance(reference := node.get("$ref"), str):
                return node
            beside = {key: item for key, item in node.items() if key != "$ref"}
            node = object_at(self.target(reference)) | beside
        return {}


async def load(location: str, download: Download) -> Description:
    """Load a document or a plugin's manifest from a URL or an absolute path."""
    url = location.partition("#")[0] if "://" in location else Path(location).as_uri()
    root, manifest = await _read(url, download), {}
    if "paths" not in root and isinstance(object_at(root, "api").get("url"), str):
        manifest, url = root, _document_url(root, url)
        root = await _read(url, download)
    version = str(root.get("openapi") or root.get("swagger"))
    if not version.startswith(("2", "3")):
        raise InvalidDocument(
            f'{_path_or_url(url)} has no "openapi": "3.x" or "swagger": "2.0" at its top.'
        )

    files, waiting = {url: root}, [url]
    folder = urljoin(url, ".")
    while waiting:
        current = waiting.pop()
        for other in set(_anchor_references(files[current], current)) - files.keys():
            # A document may not have other files of the user's read, or other hosts asked.
            if not _is_inside(other, folder):
                continue
            if len(files) == MAX_FILES:
                raise InvalidDocument(f"{_path_or_url(url)} refers to more than {MAX_FILES} files.")
            files[other] = await _read(other, download)
            waiting.append(other)
    return Description(url, files, manifest)


def _document_url(manifest: Json, url: str) -> str:
    """Return the URL of the document that a manifest names.

    A manifest in a repository names a placeholder host, and has its document beside it.
    """
    named = _join(url, manifest["api"]["url"])
    beside = _join(url, "./" + named.rpartition("/")[2])
    if url.startswith("file:") and _is_inside(beside, urljoin(url, ".")):
        return beside if Path(_path_or_url(beside)).is_file() else _require_web_url(named, url)
    return _require_web_url(named, url)


def _require_web_url(named: str, url: str) -> str:
    if not named.startswith(("http://", "https://")):
        raise InvalidDocument(
            f'{_path_or_url(url)}: "api.url" is neither on the web nor a file beside it.'
        )
    return named


async def _read(url: str, download: Download) -> Json:
    data = _read_file(_path_or_url(url)) if url.startswith("file:") else await download(url)
    return await asyncio.to_thread(parse, data, _path_or_url(url))


def _read_file(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidDocument(f"{path} cannot be read: {error.strerror}.") from error


def _anchor_references(value: Any, url: str) -> Iterator[str]:
    """Make each `$ref` absolute, in place, and yield the files that are needed."""
    if isinstance(reference := object_at(value).get("$ref"), str):
        file, _, pointer = reference.partition("#")
        file = _join(url, file) if file else url
        value["$ref"] = f"{file}#{pointer}"
        yield file
    for key, child in value.items() if isinstance(value, dict) else enumerate(items(value)):
        if isinstance(child, dict | list):
            files = list(_anchor_references(child, url))
            yield from () if key in _UNUSED else files


def _join(url: str, relative: str) -> str:
    try:
        return urljoin(url, relative)
    except ValueError:
        return ""


def _is_inside(url: str, folder: str) -> bool:
    plain = unquote(url).replace("\\", "/")
    is_document = plain.endswith(_SUFFIXES) and plain.isprintable()
    return url.startswith(folder) and is_document and ".." not in plain.split("/")


def _path_or_url(url: str) -> str:
    return url2pathname(urlsplit(url).path) if url.startswith("file:") else url
