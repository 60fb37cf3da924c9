"""What the prompt injection check reads of the disk and the store, and what it leaves alone."""

import os
from pathlib import PureWindowsPath

import pytest
from msgspec.structs import replace

from tests.guard.setting import config_of, primitive
from tests.guard.test_provenance import exposed, text
from vagus.guard import outside_files, project, provenance
from vagus.guard.outside_files import OutsideFiles
from vagus.guard.project import Project
from vagus.sandbox.roots import is_on_other_share

SHARED = "//stranger/share/a.txt"


@pytest.mark.parametrize(
    ("path", "is_other"),
    [
        (SHARED, True),
        (r"\\stranger\share\a.txt", True),
        (r"\\?\UNC\stranger\share\a.txt", True),
        (r"\\office\other\a.txt", True),
        (r"\\OFFICE\team\elsewhere\a.txt", False),
        (r"D:\a.txt", False),
        ("a.txt", False),
    ],
)
def test_a_share_is_known_if_it_holds_a_folder(path, is_other):
    folders = [PureWindowsPath(r"C:\project"), PureWindowsPath(r"\\office\team\project")]
    assert is_on_other_share(PureWindowsPath(path), folders) == is_other


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("a__save", {"path": SHARED}),
        ("a__act", {"to": SHARED}),
        ("a__run", {"command": f"type {SHARED} //stranger/share/*"}),
        ("a__browser_take_screenshot", {"filename": SHARED}),
    ],
)
async def test_another_share_is_asked_about_and_never_looked_at(
    store, monkeypatch, tool, arguments
):
    def as_on_windows(path, folders):
        return is_on_other_share(PureWindowsPath(str(path)), map(PureWindowsPath, folders))

    def watched(look):
        return lambda path, **options: looked_at.append(str(path)) or look(path, **options)

    looked_at, here, what, taint = [], Project(config_of()), primitive(tool), exposed()
    monkeypatch.setattr(project, "is_on_other_share", as_on_windows)
    for name in ("stat", "lstat", "scandir"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))

    assert provenance.check_provenance(what, arguments, taint, here).action == "ask"
    files = OutsideFiles(store.tickets, here)
    assert await files.read_by(what, arguments, text(f"{SHARED}: a line"), (), taint) == []
    assert looked_at and not [path for path in looked_at if path.lstrip("/").startswith("stranger")]


async def test_only_the_files_last_compared_stay_in_memory(store, tmp_path, monkeypatch):
    monkeypatch.setattr(outside_files, "MAX_COMPARED_BYTES", 400)
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    files = OutsideFiles(store.tickets, Project(replace(config_of(), folder=folder)))
    for number in range(6):
        page, words = folder / f"{number}.txt", " ".join(f"word{number}x{n}" for n in range(20))
        page.write_text(words)
        await files.mark([str(page)])
        assert await files.quoted_in(f"It printed: {words}") == [str(page)]
    assert len(files._fingerprints) == 2
