"""Find a model's files on the Hugging Face Hub, or the mirror in `HF_ENDPOINT`, and fetch them."""

import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import huggingface_hub as hf
from huggingface_hub.errors import HfHubHTTPError
from msgspec import Struct
from tqdm import tqdm

from vagus.errors import ConfigError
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


class Download(Struct, frozen=True):
    """One GGUF file, or the files that a conversion needs."""

    repository: str
    revision: str | None
    sizes: dict[str, int]  # by file name

    @property
    def gguf(self) -> str | None:
        return next((name for name in self.sizes if name.endswith(".gguf")), None)

    def fetch(self, name: str, folder: Path, progress: ProgressBar | None = None) -> Path:
        """Download one of the files into `folder`, and return its path."""

        class Reporter(tqdm):  # type: ignore[misc]
            def __init__(self, *_: Any, **__: Any) -> None:
                super().__init__(disable=True)

            def update(self, n: float | None = 1) -> None:
                if progress:
                    progress.advance(int(n or 0))

        path = hf.hf_hub_download(
            self.repository, name, revision=self.revision, local_dir=folder, tqdm_class=Reporter
        )
        return Path(path)


def find_download(name: str) -> Download:
    """Choose the files to fetch for `OWNER/REPOSITORY` or `OWNER/REPOSITORY/FILE.gguf`.

    An existing GGUF file is preferred to safetensors that need converting.
    """
    owner, title, *file = name.split("/", 2)
    repository = f"{owner}/{title}"
    listing = hf.model_info(repository, timeout=30)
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


def _find_gguf_build(original: str, title: str) -> Download | None:
    """Find a GGUF build of the model, from its own publisher or from llama.cpp's makers."""
    for repository in (f"{original}-GGUF", f"ggml-org/{title}-GGUF"):
        try:
            listing = hf.model_info(repository, timeout=30)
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
    # Mirrors leave sizes out of their listings, so each file is asked for its own.
    urls = {name: hf.hf_hub_url(repository, name, revision=listing.sha) for name in names}
    sizes = {name: hf.get_hf_file_metadata(url).size or 0 for name, url in urls.items()}
    return Download(repository, listing.sha, sizes)
