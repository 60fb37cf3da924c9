"""Which files of a folder may be published, and how two versions of a site differ."""

import codecs
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from dotenv import dotenv_values
from mcp.server.mcpserver.exceptions import ToolError

from vagus.sandbox.roots import BULKY_FOLDERS, PathRefused, Roots
from vagus.toolbox.effects import FileChange, unified_diff
from vagus.toolbox.versions import file_digest

MAX_FILES = 20_000
MAX_BYTES = 1 << 30
MAX_FILE_BYTES = 200 << 20
_MAX_ENTRIES = 2 * MAX_FILES  # with those that will be left out
_MAX_DIFFED_FILES = 50
_MAX_DIFFED_BYTES = 1 << 20

_PUBLIC_HIDDEN_NAMES = (".well-known", ".nojekyll", ".htaccess")
_SECRET_NAMES = """*.pem *.key *.p12 *.pfx *.jks *.kdbx *.ppk *.env *.tfstate *.tfvars id_rsa*
    id_dsa* id_ecdsa* id_ed25519* credentials credentials.json secrets secrets.json secrets.y*ml
    secrets.toml secrets.txt client_secret*.json service?account*.json passwords password*.txt
    password*.csv password*.xls* *密码*.txt *密码*.csv *密码*.xls* *密钥*.txt *私钥*.txt
    credentials.csv credentials.txt credentials.y*ml *accesskey*.csv""".split()  # noqa: SIM905
_BACKUP = re.compile(r"(?i).+(\.(bak|backup|old|orig|save|swp)|~)")  # served as text, even of PHP
_DATABASE_LOGIN = re.compile(  # but not with the stand-ins that manuals have for a password
    rb"(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|amqps?)(?:\+\w{1,20})?://[\w.%-]{0,64}:"
    rb"(?![\w-]{0,20}(?i:pass|secret|pwd|xxx))[\w.%!+=~^&-]{6,128}@(?!localhost|127\.)"
)
_KEY = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)|\bAKIA[0-9A-Z]{16}\b|\bgh[pousr]_\w{36}"
    rb"|\bgithub_pat_\w{40}|\b[sr]k_live_\w{20}|\bsk-(?:proj-|ant-[\w-]{6})?\w{32}|\bxox[bp]-\d{9}"
)
_SECRET_VARIABLE = re.compile(r"(?i)(?!.*(public|publishable)).*(secret|token|passw|key)")
_MIN_SECRET_CHARACTERS = 8


@dataclass
class Selection:
    """The files of a folder that may be published, and why the others may not."""

    files: dict[str, Path] = field(default_factory=dict)  # by their names in the site
    left_out: dict[str, str] = field(default_factory=dict)


def select(roots: Roots, folder: Path, skipped: list[Path]) -> Selection:
    """Sort a folder's files into those to publish and those to leave out, such as `skipped`."""
    selection, size = Selection(), 0
    paths = list(islice(_walk(folder, skipped, selection.left_out), _MAX_ENTRIES + 1))
    if len(paths) > _MAX_ENTRIES:
        raise ToolError(f"The folder is over the limit of {MAX_FILES:,} files.")
    places = {folder, *roots.folders, *((folder / name).parent for name in selection.left_out)}
    secrets = {value for place in places for value in _secrets_in(place)}
    for path in paths:
        name = path.relative_to(folder).as_posix()
        try:
            file = roots.check(path)
        except PathRefused:
            selection.left_out[name] = "no tool may read it"
            continue
        if not file.is_file() or not file.is_relative_to(folder):
            selection.left_out[name] = "not a file of this folder"
            continue
        size += (length := file.stat().st_size)
        if length > MAX_FILE_BYTES or size > MAX_BYTES or len(selection.files) == MAX_FILES:
            raise ToolError(
                f"At {name}, the folder is over the limit of {MAX_FILES:,} files, "
                f"{MAX_BYTES >> 20} MiB in all or {MAX_FILE_BYTES >> 20} MiB for one."
            )
        if _holds_secret(file.read_bytes(), secrets):
            selection.left_out[name] = "it holds a key or a password"
        elif reason := next(
            filter(None, map(_private_by_name, file.relative_to(folder).parts)), ""
        ):
            selection.left_out[name] = reason  # it is a link to such a file
        else:
            selection.files[name] = file
    return selection


def _holds_secret(content: bytes, secrets: set[bytes]) -> bool:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
        content = content.decode("utf-16", "replace").encode()
    is_known = _KEY.search(content) or _DATABASE_LOGIN.search(content)
    return bool(is_known) or any(secret in content for secret in secrets)


def _walk(folder: Path, skipped: list[Path], left_out: dict[str, str]) -> Iterator[Path]:
    pending = [folder]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            if reason := "a target" if path in skipped else _private_by_name(path.name):
                left_out[path.relative_to(folder).as_posix()] = reason
            elif path.is_dir() and not path.is_symlink():
                pending.append(path)
            else:
                yield path


def _private_by_name(name: str) -> str:
    if any(fnmatchcase(name.casefold(), pattern) for pattern in _SECRET_NAMES):
        return "named like a secret"
    if _BACKUP.fullmatch(name):
        return "a backup copy"
    if name in BULKY_FOLDERS or (name.startswith(".") and name not in _PUBLIC_HIDDEN_NAMES):
        return "hidden" if name.startswith(".") else "installed packages"
    return ""


def _secrets_in(folder: Path) -> Iterator[bytes]:
    """Yield the secret values of a folder's `.env` files, which a build may have copied."""
    for file in (*folder.glob(".env*"), *folder.glob("?*.env")):
        if file.is_file() and file.suffix not in (".example", ".sample", ".template"):
            for name, value in dotenv_values(file, interpolate=False, encoding="latin-1").items():
                if value and len(value) >= _MIN_SECRET_CHARACTERS and _SECRET_VARIABLE.match(name):
                    yield value.encode("latin-1")


def copy_to(selection: Selection, folder: Path) -> None:
    """Make a new folder with the selected files, which a web server's own user can read."""
    folder.mkdir()
    for name, file in selection.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / name)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def digests(version: Path) -> dict[str, str]:
    """Return a hash of each file and link in a version of a site, which need not exist."""
    found = {}
    for path in version.rglob("*"):
        if path.is_symlink():
            found[path.relative_to(version).as_posix()] = os.readlink(path)  # noqa: PTH115
        elif path.is_file():
            found[path.relative_to(version).as_posix()] = file_digest(path)
    return found


def changes(target: str, before: Path, after: Path) -> list[FileChange]:
    """List what differs between two versions. Only what is about to be public gets a diff."""
    old, new = digests(before), digests(after)
    found: list[FileChange] = []
    for name in sorted(name for name in old | new if old.get(name) != new.get(name)):
        if name not in new:
            found.append(FileChange(f"{target}:{name}", "delete"))
            continue
        diff = _diff(name, before / name, after / name) if len(found) < _MAX_DIFFED_FILES else []
        found.append(FileChange(f"{target}:{name}", "replace" if name in old else "create", diff))
    return found


def _diff(name: str, *sides: Path) -> list[str]:
    files = [side if side.is_file() else None for side in sides]
    if any(
        file and (file.is_symlink() or file.stat().st_size > _MAX_DIFFED_BYTES) for file in files
    ):
        return []
    try:
        return unified_diff(name, *(file.read_text("utf-8") if file else "" for file in files))
    except UnicodeDecodeError:
        return []
