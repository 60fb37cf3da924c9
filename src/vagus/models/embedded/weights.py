"""Resolves a model's name to a local GGUF file, downloading and converting it at most once.

A file gets its final name only when it is complete, so a process may be killed at any point.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vagus.errors import ConfigError, VagusError
from vagus.models.embedded.memory import require_memory
from vagus.models.embedded.progress import ProgressBar, format_size, print_status
from vagus.sandbox.folders import cache

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(/.+\.gguf)?")
_CONVERTED_SIZE_RATIO = 0.35  # of the size of 16-bit weights


def obtain(name: str) -> Path:
    """Return the path of a model's GGUF file, preparing it first if necessary.

    `name` is a GGUF file, a folder of safetensors, or a repository or file on Hugging Face.
    """
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if shards := sorted(path.glob("model*.safetensors")):
        return _obtain_from_folder(path, shards)
    if not _HUB_NAME.fullmatch(name) or (name.endswith(".gguf") and name.count("/") == 1):
        raise ConfigError(
            f'The model "{name}" was not found. After "local:", give a GGUF file, a folder of '
            "safetensors, or a Hugging Face repository as OWNER/NAME."
        )
    target = cache() / "models" / f"{name.removesuffix('.gguf').replace('/', '--')}.gguf"
    if not target.exists():
        with _staging_folder(target) as staging:
            if not target.exists():
                _publish(_download(name, staging), target, staging)
    return target


def is_cached(path: Path) -> bool:
    """Return whether `path` is a file that `obtain` made, and can make again."""
    return path.parent == cache() / "models"


def fingerprint(*files: Path) -> str:
    """Return a short hash that changes when any of the files does."""
    facts = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _obtain_from_folder(folder: Path, shards: list[Path]) -> Path:
    target = cache() / "models" / f"{folder.resolve().name}-{fingerprint(*shards)}.gguf"
    if not target.exists():
        with _staging_folder(target) as staging:
            if not target.exists():
                size = sum(shard.stat().st_size for shard in shards) * _CONVERTED_SIZE_RATIO
                _require_disk(size, staging)
                require_memory(size)
                _publish(_convert(folder, staging), target, staging)
    return target


@contextmanager
def _staging_folder(target: Path) -> Iterator[Path]:
    """Lock and yield the folder in which `target` is prepared.

    What was downloaded into it survives an interruption, or a full disk.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(target.with_suffix(".lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            print_status("Waiting for another Vagus process, which is preparing the same model.")
            lock.acquire()
        staging = target.with_suffix(".partial")
        for leftover in staging.rglob("*.incomplete"):
            leftover.unlink()
        yield staging
    except OSError as error:
        raise VagusError(
            f"Could not prepare the model in {target.parent}: {error.strerror or error}. If the "
            "disk is full, make room and try again: the download continues where it stopped. "
            "Or set VAGUS_CACHE to another folder."
        ) from error
    finally:
        lock.release()


def _download(name: str, staging: Path) -> Path:
    import httpx2
    from huggingface_hub import constants

    try:
        return _fetch_files(name, staging)
    except httpx2.HTTPError as error:
        response = getattr(error, "response", None)
        if response is not None and response.status_code in (401, 403, 404):
            raise ConfigError(
                f'{constants.ENDPOINT} has no model "{name}" that you may read (HTTP '
                f"{response.status_code}). Check the name, or set HF_TOKEN if it is gated."
            ) from error
        raise VagusError(
            f"Could not download {name} from {constants.ENDPOINT}: {error}. Try again to "
            "continue, set HF_ENDPOINT to a mirror, or name another model with --model."
        ) from error


def _fetch_files(name: str, staging: Path) -> Path:
    from vagus.models.embedded import convert
    from vagus.models.embedded.download import find_download

    download = find_download(name)
    # A file must not be continued with the bytes of another revision.
    folder = staging / hashlib.sha256(ascii(download).encode()).hexdigest()[:16]
    if staging.exists() and not folder.exists():
        shutil.rmtree(staging)
    total, present = sum(download.sizes.values()), download.bytes_in(folder)
    converted = 0 if download.gguf else total * _CONVERTED_SIZE_RATIO
    _require_disk(total - present + converted, staging)
    require_memory(converted or total)
    print_status(
        f"Downloading {download.repository} ({format_size(total)}, once) to {staging.parent}. "
        "To use another model, pass --model NAME or run `vagus model NAME`."
    )
    if not download.gguf:
        convert.read_config(download.fetch("config.json", folder))
    progress = ProgressBar("Downloading", total, done=download.bytes_in(folder))
    for file in download.sizes:
        download.fetch(file, folder, progress)
    download.verify(folder)
    return folder / download.gguf if download.gguf else _convert(folder, staging)


def _convert(folder: Path, staging: Path) -> Path:
    from vagus.models.embedded.convert import convert

    staging.mkdir(exist_ok=True)
    converted = staging / "gguf.incomplete"
    try:
        convert(folder, converted)
    except (KeyError, ValueError) as error:
        raise VagusError(
            f"The model in {folder} is damaged or incomplete ({error!r}). "
            "Delete that folder and download it again."
        ) from error
    except OSError:
        converted.unlink(missing_ok=True)  # it may be what filled the disk
        raise
    return converted


def _publish(finished: Path, target: Path, staging: Path) -> None:
    print_status("Saving and loading the model.")
    with finished.open("rb+") as file:
        os.fsync(file.fileno())
    finished.replace(target)
    shutil.rmtree(staging)


def _require_disk(size: float, staging: Path) -> None:
    free = shutil.disk_usage(staging.parent).free
    if free < size:
        raise VagusError(
            f"Preparing the model needs {format_size(size)} of disk in {staging.parent}, and "
            f"{format_size(free)} is free. Make room, set VAGUS_CACHE to another folder, or name "
            "another model with --model."
        )
