"""Keeps Git from taking a hidden file for a change that the user made."""

import hashlib
import shutil
from contextlib import suppress

from vagus.sandbox.folders import home
from vagus.sandbox.git import Checkout, Git, GitError, excludes_with
from vagus.sandbox.layout import Layout

_TEMPLATE_WORDS = frozenset({"example", "sample", "template", "dist"})


def is_template(name: str) -> bool:
    """Return whether a name such as `.env.example` marks a pattern for secrets, and not secrets."""
    words = name.replace("-", ".").replace("_", ".").split(".")
    return name.startswith(".env") and not _TEMPLATE_WORDS.isdisjoint(words)


def reveal_templates(layout: Layout, checkout: Checkout) -> None:
    """Stop hiding the templates that the repository tracks."""
    if names := checkout.names_of(path for path in layout.secrets if is_template(path.name)):
        with suppress(GitError):
            tracked = Git(checkout.top).entries(below=names)
            for name in tracked.keys() & names:
                layout.reveal(checkout.top / name)


def show_as_committed(layout: Layout, checkout: Checkout) -> None:
    """Put what Git's index has in the place of each hidden path, and exclude the untracked ones.

    This is for a program that was given the Git folder, where it can read all of that anyway.
    """
    hidden = checkout.names_of(layout.hidden())
    if not hidden:
        return
    git = Git(checkout.top)
    try:
        tracked = git.entries(below=hidden)
    except GitError:
        return
    excludes = excludes_with(checkout, layout.hidden())
    folder = (
        home() / "sandbox" / hashlib.sha256(repr((tracked, excludes)).encode()).hexdigest()[:24]
    )
    if not (folder / "exclude").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, entry in tracked.items():
            file = folder / "tree" / name
            if entry.mode.startswith("100") and ".." not in file.parts:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(git.run("cat-file", "blob", entry.object_id))
                file.chmod(int(entry.mode[-3:], 8))
        (folder / "exclude").write_bytes(excludes)
    for name in hidden:
        stand_in, path = folder / "tree" / name, checkout.top / name
        if stand_in.exists() and stand_in.is_dir() == path.is_dir():
            layout.substitute(path, stand_in, "hidden")
    if (checkout.common_folder / "info/exclude").is_file():
        layout.substitute(checkout.common_folder / "info/exclude", folder / "exclude", "read")
