"""The files that a caller has uploaded: to attach to messages, and for their calls to open."""

import asyncio
import base64
import hashlib
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vagus.errors import ConfigError, VagusError
from vagus.events import AttachedText, Attachment
from vagus.runs.attachments import MAX_ATTACHMENT_BYTES, Attached, attach_bytes
from vagus.sandbox.atomic import write_atomically
from vagus.sandbox.folders import caller_folder

MAX_UPLOAD_BYTES = 100 << 20
MAX_CALLER_BYTES = 2 << 30
MAX_CALLER_UPLOADS = 2000
_MAX_NAME_BYTES = 200
_MAX_TEXT_CHARACTERS = 1_000_000  # in a message. Tools can read the rest.

_ID = re.compile(r"[0-9a-f]{10}")
_NOT_IN_NAMES = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]')
# The bundled server that reads each kind of file which is no use to a model as text.
_OPENED_BY = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "tables"),
    **dict.fromkeys((".parquet", ".sqlite", ".sqlite3", ".db"), "tables"),
    **dict.fromkeys((".gpkg", ".tif", ".tiff"), "gis"),
}
_SOUNDS = {".mp3": "audio/mpeg", ".wav": "audio/wav"}


class UploadNotFound(VagusError):
    """The caller has no upload with that id."""


class Upload(Struct, frozen=True):
    """A file that a caller has uploaded."""

    id: str
    name: str
    size: int
    created: datetime
    is_attached: bool  # False: the model is only told where it is, and needs a tool to read it
    problem: str = ""  # why neither the model nor a bundled tool is sure to read it


class Uploads:
    """One caller's uploads. Each is `ID/NAME` in their own folder, which their calls can reach.

    What Vagus knows of each is in a folder beside that one, which no call can reach.
    """

    def __init__(self, caller: str) -> None:
        self._files = caller_folder(caller)
        self._records = self._files.with_suffix(".records")

    async def add(self, name: str, content: bytes, servers: Collection[str]) -> Upload:
        """Store a file, and read it for the model. The same name and content give the same id.

        `servers` are the bundled servers that the caller has.
        """
        name = _file_name(name)
        if not content:
            raise ConfigError(f"The file {name} is empty.")
        upload_id = hashlib.sha256(f"{name}\0".encode() + content).hexdigest()[:10]
        others = [each for each in await asyncio.to_thread(self.all) if each.id != upload_id]
        size = len(content) + sum(each.size for each in others)
        if size > MAX_CALLER_BYTES or len(others) >= MAX_CALLER_UPLOADS:
            raise ConfigError(
                f"Your uploads are at their limit of {MAX_CALLER_BYTES >> 30} GiB or "
                f"{MAX_CALLER_UPLOADS:,} files. Delete some first."
            )
        attached, problem = await _read_for_the_model(name, content, servers)
        now = datetime.now(UTC)
        upload = Upload(upload_id, name, len(content), now, attached is not None, problem)
        attached = attached or AttachedText(name, "[Open this file with a tool.]")
        await asyncio.to_thread(self._save, upload, content, attached)
        return upload

    def all(self) -> list[Upload]:
        """List the uploads, newest first."""
        found = []
        for record in self._records.glob("*.json"):
            with suppress(UploadNotFound):  # it was deleted meanwhile
                found.append(self.find(record.stem))
        return sorted(found, key=lambda each: each.created, reverse=True)

    def find(self, upload_id: str) -> Upload:
        with suppress(FileNotFoundError):
            if _ID.fullmatch(upload_id):
                record = self._records / f"{upload_id}.json"
                return msgspec.json.decode(record.read_bytes(), type=Upload)
        raise UploadNotFound("That upload is gone. Upload the file again.")

    def path(self, upload: Upload) -> Path:
        return self._files / upload.id / upload.name

    def attachment(self, upload_id: str) -> Attached:
        """Return an upload in the form in which it goes with a message."""
        upload = self.find(upload_id)
        fields = msgspec.json.decode((self._records / f"{upload.id}.attached").read_bytes())
        attached: Attached = Attachment(**fields) if "data" in fields else AttachedText(**fields)
        return replace(attached, path=str(self.path(upload)), upload=upload.id)

    def remove(self, upload: Upload) -> None:
        """Delete an upload, with whatever calls have saved beside it."""
        for record in self._records.glob(f"{upload.id}.*"):
            record.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(self._files / upload.id)

    def erase(self) -> None:
        """Delete all of the caller's files."""
        for folder in (self._records, self._files):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)

    def _save(self, upload: Upload, content: bytes, attached: Attached) -> None:
        try:
            self._files.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._records.mkdir(exist_ok=True)
            self.path(upload).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path(upload), content)
            write_atomically(self._records / f"{upload.id}.attached", msgspec.json.encode(attached))
            write_atomically(self._records / f"{upload.id}.json", msgspec.json.encode(upload))
        except OSError as error:
            raise VagusError(f"Could not store {upload.name}: {error.strerror}.") from error


async def _read_for_the_model(
    name: str, content: bytes, servers: Collection[str]
) -> tuple[Attached | None, str]:
    """Return what a model can be shown of a file, or else None and perhaps the reason."""
    suffix = Path(name).suffix.lower()
    if server := _OPENED_BY.get(suffix):
        return None, "" if server in servers else f'It needs the bundled server "{server}".'
    if suffix in _SOUNDS and len(content) <= MAX_ATTACHMENT_BYTES:
        return Attachment(_SOUNDS[suffix], base64.b64encode(content).decode()), ""
    try:
        attached = await attach_bytes(name, content)
    except ConfigError as error:
        if content.startswith(b"%PDF-") and len(content) <= MAX_ATTACHMENT_BYTES:
            return Attachment("application/pdf", base64.b64encode(content).decode()), ""
        return None, str(error)
    if isinstance(attached, AttachedText) and len(attached.text) > _MAX_TEXT_CHARACTERS:
        start = attached.text[:_MAX_TEXT_CHARACTERS]
        return replace(attached, text=f"{start}\n[The file goes on. Open it with a tool.]"), ""
    return attached, ""


def _file_name(given: str) -> str:
    """Return a name that is one plain file on any system, with the suffix that it had."""
    name = _NOT_IN_NAMES.sub("_", given.encode(errors="replace").decode()).strip(" .") or "file"
    suffix = Path(name).suffix[:12]
    stem = name.removesuffix(Path(name).suffix).encode()[: _MAX_NAME_BYTES - len(suffix.encode())]
    return stem.decode(errors="ignore") + suffix
