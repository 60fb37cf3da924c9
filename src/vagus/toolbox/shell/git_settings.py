"""Tells the Git settings that are harmless from those that can run a program or hold a secret."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from vagus.sandbox.git import Git, GitError

_HARMLESS_SETTING = re.compile(
    r"""(?x) (user|author|committer)\.(name|email) | init\.defaultbranch | push\.default
    | core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf
             |eol|precomposeunicode|quotepath|worktree|sparsecheckout(cone)?)
    | extensions\.(objectformat|refstorage) | pull\.(rebase|ff) | merge\.(ff|conflictstyle)
    | branch\..+\.(remote|merge) | remote\..+\.(url|fetch|tagopt) | submodule\.(.+\.)?(url|active)
    """
)


def user_settings(git: Git) -> tuple[str, Path]:
    """Return the user's own harmless settings as a config file, and their global ignore list."""
    lines = []
    for scope, _, key, value in git.settings:
        wanted = _HARMLESS_SETTING.fullmatch(key) or key.startswith(("filter.lfs.", "safe."))
        if scope == "global" and wanted and not key.endswith(".url"):
            lines.append(_config_entry(key, value))
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
    named = [
        each.value
        for each in git.settings
        if (each.scope, each.key) == ("global", "core.excludesfile")
    ]
    ignore = Path(named[-1]).expanduser() if named else usual
    lines.append(_config_entry("core.excludesfile", str(ignore)))
    return "".join(lines), ignore


def _config_entry(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {quoted(subsection)}" if subsection else section
    return f"[{header}]\n\t{name} = {quoted(value)}\n"


def disarm(new_markers: Sequence[Path]) -> list[Path]:
    """Set aside whatever could run a program in the repositories that a command has created.

    Each such file is renamed to end in `.disabled`. Return them.
    """
    folders = [each for each in new_markers if each.is_dir() and not each.is_symlink()]
    armed = []
    for marker in (each for each in new_markers if each not in folders):
        pointer = os.fsdecode(marker.read_bytes()) if marker.is_file() else ""
        target = (marker.parent / pointer.removeprefix("gitdir:").strip()).resolve()
        if marker.is_symlink() or not any(target.is_relative_to(each) for each in folders):
            armed.append(marker)
    harmless: dict[Path, str] = {}
    for file in (file for folder in folders for file in folder.rglob("*")):
        is_hook = file.parent.name == "hooks" and file.suffix != ".sample"
        redirects = file.name in ("commondir", "config.worktree", "git-rebase-todo")
        if redirects or file.is_symlink() or (is_hook and (file.parents[1] / "HEAD").exists()):
            armed.append(file)
        elif file.name == "config" and file.with_name("HEAD").exists() and file.is_file():
            try:
                listed = Git(Path("/")).run("config", "--file", str(file), "--list", "-z")
            except GitError:
                listed = b"unreadable\0"
            entries = [each.partition("\n") for each in os.fsdecode(listed).split("\0")[:-1]]
            kept = [(key, value) for key, _, value in entries if _HARMLESS_SETTING.fullmatch(key)]
            if len(kept) < len(entries):
                armed.append(file)
                harmless[file] = "".join(_config_entry(*each) for each in kept)
    for file in armed:
        disabled = file.with_name(file.name + ".disabled")
        shutil.rmtree(disabled, ignore_errors=True)
        file.replace(disabled)
        if file in harmless:
            file.write_bytes(os.fsencode(harmless[file]))
    return armed
