"""`vagus backup` and `vagus restore`."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.output import note
from vagus.cli.store import open_store
from vagus.config.loading import load_config
from vagus.errors import VagusError
from vagus.guard.caller import LOCAL_USER
from vagus.sandbox.folders import cache, home
from vagus.store.backup import restore_store, unpack_backup, write_backup
from vagus.store.vault import KEY_VARIABLE
from vagus.store.verifying import Verification


async def backup(
    file: Annotated[Path, Parameter(help="The zip file to write.")],
    /,
    *,
    config: ConfigFile = None,
) -> None:
    target = file.expanduser().absolute()
    if target.is_dir():
        raise VagusError(f"{file} is a folder. Name a file, such as {file / 'vagus.zip'}.")
    async with open_store(config) as store:
        details = {"file": str(target)}
        await store.audit.record_event("admin", "backup", caller=LOCAL_USER, details=details)
        try:
            saved = await write_backup(store, home(), target, skip=cache())
        except OSError as error:
            raise VagusError(f"{file} was not written: {error}.") from error
    note(f"Saved the store and {saved.files} files of {home()} to {file}.", "green")
    if saved.links:
        note(f"Saved as links, without what they lead to: {', '.join(saved.links[:10])}", "yellow")
    if os.environ.get(KEY_VARIABLE):
        note(f"Linked accounts can be restored only with the same {KEY_VARIABLE}.", "yellow")
    note("It holds keys and tokens, so keep it as safe as the home.")


async def restore(
    file: Annotated[Path, Parameter(help="A file that `vagus backup` wrote.")],
    /,
    *,
    config: ConfigFile = None,
) -> int:
    folder = home()
    if folder.exists() and (used := sorted(each.name for each in _contents(folder))):
        raise VagusError(
            f"{folder} is not empty: it holds {used[0]}. Nothing was restored. Move it away, or "
            "set VAGUS_HOME to a new folder."
        )
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".restoring-") as staging:
            unpack_backup(file.expanduser(), Path(staging))
            verdict = await _move_in(Path(staging), folder, config)
    except OSError as error:
        raise VagusError(f"Nothing was restored: {error}.") from error
    if verdict.problem:
        note(f"It was restored as it is, and its audit log is not sound. {verdict.problem}", "red")
        return 1
    note(f"Restored {folder}. Its audit log is sound, with the head {verdict.head}", "green")
    return 0


async def _move_in(staging: Path, folder: Path, config: Path | None) -> Verification:
    """Move the files into the home, whose config then names the store. A failure empties it."""
    try:
        for path in (staging / "home").iterdir():
            path.rename(folder / path.name)
        return await restore_store(staging, folder, load_config(config).store)
    except BaseException:
        for path in set(_contents(folder)) - {staging}:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        raise


def _contents(folder: Path) -> list[Path]:
    """List a home, without what a new volume or the models' cache puts there."""
    return [each for each in folder.iterdir() if each.name != "lost+found" and each != cache()]
