"""Find a model's files on the Hugging Face Hub, or the mirror in `HF_ENDPOINT`, and fetch them."""

import hashlib
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import huggingface_hub as hf
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from msgspec import Struct
from tqdm import tqdm

from vagus.errors import ConfigError, VagusError
from vagus.models.embedded.catalog import Pin, find_pin
from vagus.models.embedded.progress import ProgressBar

_CONVERSION_INPUTS = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model*.safetensors",
)
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q4_0", "q4", "q5", "q6", "q8_0")
_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|-\d{5}-of-\d{5}\.gguf$")
_PLAIN_PATH = re.compile(r"(?!/|(.*/)?\.\./)[^\\:]+")  # which stays inside its folder
_HASHED_AT_ONCE = 2**22


class Download(Struct, frozen=True):
    """One GGUF file, or the files that a conversion needs."""

    repository: str
    revision: str
    sizes: dict[str, int]  # by file name
    sha256: dict[str, str]  # by file name, where it is known

    @property
    def gguf(self) -> str | None:
        return next((name for name in self.sizes if name.endswith(".gguf")), None)

    def bytes_in(self, folder: Path) -> int:
        """Return how much of the download is in `folder` already."""
        return sum(self._resumable_bytes(name, folder) for name in self.sizes)

    def fetch(self, name: str, folder: Path, progress: ProgressBar | None = None) -> Path:
        """Download what `folder` still lacks of one of the files, and return its path."""

        class Reporter(tqdm):  # type: ignore[misc]
            def __init__(self, *_: Any, **__: Any) -> None:
                super().__init__(disable=True)

            def update(self, n: float | None = 1) -> None:
                if progress:
                    progress.advance(int(n or 0))

        path, size = folder / name, self.sizes[name]
        present = self._resumable_bytes(name, folder)
        if present < size and size > hf.constants.MAX_HTTP_DOWNLOAD_SIZE:
            # The hub serves these only by Xet, which cannot continue a file.
            hf.hf_hub_download(
                self.repository, name, revision=self.revision, local_dir=folder, tqdm_class=Reporter
            )
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        # `hf_hub_download` would start an interrupted file again from its first byte.
        with path.open("ab" if present else "wb") as file:
            http_get(
                hf.hf_hub_url(self.repository, name, revision=self.revision),
                file,
                resume_size=present,
                headers=build_hf_headers(),
                expected_size=size or None,
                tqdm_class=Reporter,
            )
        return path

    def verify(self, folder: Path) -> None:
        """Check the files against their hashes. One that differs is deleted, and reported."""
        progress = ProgressBar("Checking", sum(self.sizes[name] for name in self.sha256))
        for name, expected in self.sha256.items():
            digest = hashlib.sha256()
            with (folder / name).open("rb") as file:
                while piece := file.read(_HASHED_AT_ONCE):
                    digest.update(piece)
                    progress.advance(len(piece))
            if digest.hexdigest() != expected:
                (folder / name).unlink()
                raise VagusError(
                    f"{name} of {self.repository} arrived damaged or changed (its SHA-256 is not "
                    f"{expected}), and was deleted. Try again. If that fails too, set "
                    "HF_ENDPOINT to another mirror, or name another model with --model."
                )

    def _resumable_bytes(self, name: str, folder: Path) -> int:
        size = (folder / name).stat().st_size if (folder / name).exists() else 0
        return size if size <= self.sizes[name] else 0


def find_download(name: str) -> Download:
    """Choose the files to fetch for `OWNER/REPOSITORY` or `OWNER/REPOSITORY/FILE.gguf`.

    A name in the catalog has its pinned files. Otherwise an existing GGUF file is preferred to
    safetensors that need converting.
    """
    if pin := find_pin(name):
        return _find_pinned(pin)
    owner, title, *file = name.split("/", 2)
    repository = f"{owner}/{title}"
    listing = _list(repository)
    if file:
        return _with_sizes(repository, listing, file)
    if gguf := _best_gguf(listing):
        return _with_sizes(repository, listing, [gguf])
    if prebuilt := _find_gguf_build(repository, title):
        return prebuilt
    names = [
        name for name in _file_names(listing) if any(fnmatch(name, p) for p in _CONVERSION_INPUTS)
    ]
    if not any(name.endswith(".safetensors") for name in names):
        raise ConfigError(
            f"{repository} holds neither safetensors nor a model in one GGUF file. Name another "
            "repository, or download the parts of a split GGUF and give the path of the first."
        )
    return _with_sizes(repository, listing, names)


def _find_pinned(pin: Pin) -> Download:
    try:
        revision = pin.revision
        sizes = _sizes(pin.repository, revision, list(pin.sha256))
    except HfHubHTTPError as error:
        if error.response.status_code != 404:
            raise
        # Some mirrors keep only the latest revision. The hashes tell if its files are the same.
        revision = _list(pin.repository).sha or "main"
        sizes = _sizes(pin.repository, revision, list(pin.sha256))
    return Download(pin.repository, revision, sizes, pin.sha256)


def _list(repository: str) -> hf.ModelInfo:
    return hf.model_info(repository, files_metadata=True, timeout=30)


def _find_gguf_build(original: str, title: str) -> Download | None:
    """Find a GGUF build of the model, from its own publisher or from llama.cpp's makers."""
    for repository in (f"{original}-GGUF", f"ggml-org/{title}-GGUF"):
        try:
            listing = _list(repository)
            base_model = listing.card_data.get("base_model") if listing.card_data else None
            if base_model in (None, original, [original]) and (gguf := _best_gguf(listing)):
                return _with_sizes(repository, listing, [gguf])
        except HfHubHTTPError:
            continue
    return None


def _file_names(listing: hf.ModelInfo) -> list[str]:
    return [file.rfilename for file in listing.siblings or ()]


def _best_gguf(listing: hf.ModelInfo) -> str | None:
    whole = [
        n for n in _file_names(listing) if n.endswith(".gguf") and not _NOT_A_WHOLE_MODEL.search(n)
    ]
    preferred = [
        name for encoding in _PREFERRED_QUANTIZATIONS for name in whole if encoding in name.lower()
    ]
    return next(iter(preferred or whole), None)


def _with_sizes(repository: str, listing: hf.ModelInfo, names: list[str]) -> Download:
    revision = listing.sha or "main"
    hashes = {file.rfilename: file.lfs.sha256 for file in listing.siblings or () if file.lfs}
    known = {name: hashes[name] for name in names if name in hashes}
    return Download(repository, revision, _sizes(repository, revision, names), known)


def _sizes(repository: str, revision: str, names: list[str]) -> dict[str, int]:
    # Mirrors leave sizes out of their listings, so each file is asked for its own.
    if unsafe := [name for name in names if not _PLAIN_PATH.fullmatch(name)]:
        raise ConfigError(f"{repository}: {unsafe[0]!r} cannot be a file's name in the cache.")
    urls = {name: hf.hf_hub_url(repository, name, revision=revision) for name in names}
    return {name: hf.get_hf_file_metadata(url).size or 0 for name, url in urls.items()}
