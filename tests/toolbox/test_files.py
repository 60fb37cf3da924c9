import asyncio
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_types import ElicitResult

from tests.support.bundled import Bundled
from vagus.toolbox import changes
from vagus.toolbox.text import read_text

NOTE = "北京分公司的销售额比去年同期增长了百分之十二。\r\n上海分公司的销售额持平。\r\n"


@pytest.fixture
def files(tmp_path):
    return Bundled("files", roots=[tmp_path])


async def test_a_written_file_reads_back(files, tmp_path):
    await files.data("write_file", path="a/b.json", content='{"城市": 1}\n')
    assert (tmp_path / "a/b.json").read_bytes() == '{"城市": 1}\n'.encode()
    result = await files.call("read_file", path="a/b.json")
    assert result.content[0].text == '{"城市": 1}\n'
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["b.json"]


async def test_replacing_is_explicit_and_keeps_mode_and_line_endings(files, tmp_path):
    script = tmp_path / "run.sh"
    script.write_bytes(b"one\r\ntwo\r\n")
    script.chmod(0o750)
    assert "overwrite=true" in await files.error("write_file", path="run.sh", content="x")
    assert script.read_bytes() == b"one\r\ntwo\r\n"
    await files.data("write_file", path="run.sh", content="a\nb\n", overwrite=True)
    assert script.read_bytes() == b"a\r\nb\r\n"
    assert script.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
async def test_a_file_is_read_searched_and_edited_in_its_own_encoding(files, tmp_path, encoding):
    (tmp_path / "n.txt").write_bytes(NOTE.encode(encoding))
    assert (await files.data("read_file", path="n.txt"))["text"] == NOTE
    assert (await files.data("search_files", text="上海"))["matches"][0]["line"] == 2
    await files.data("edit_file", path="n.txt", old_text="。\n上海", new_text="。\n深圳")
    assert (tmp_path / "n.txt").read_bytes() == NOTE.replace("上海", "深圳").encode(encoding)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_any_utf8_text_is_read_as_it_is(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(text.encode())
    assert read_text(path).text == text


async def test_an_edit_must_match_once(files, tmp_path):
    (tmp_path / "a").write_text("x x")
    assert "2 times" in await files.error("edit_file", path="a", old_text="x", new_text="y")
    assert "not in a" in await files.error("edit_file", path="a", old_text="z", new_text="y")
    missing = await files.error("edit_file", path="b", old_text="z", new_text="y")
    assert "write_file" in missing
    assert "nearest names are: a" in missing
    await files.data("edit_file", path="a", old_text="x", new_text="y", replace_all=True)
    assert (tmp_path / "a").read_text() == "y y"


async def test_parallel_edits_of_one_file_all_land(files, tmp_path):
    (tmp_path / "a").write_text("".join(f"<{n}>" for n in range(12)))
    await asyncio.gather(
        *(files.data("edit_file", path="a", old_text=f"<{n}>", new_text="y") for n in range(12))
    )
    assert (tmp_path / "a").read_text() == "y" * 12


async def test_pages_add_up_to_the_file_and_search_names_the_page(files, tmp_path):
    text = "a line of text\n" * 3000 + "x" * 90_000 + "\nthe Needle\n"
    (tmp_path / "big").write_text(text)
    count = (await files.data("read_file", path="big"))["pages"]
    pages = [await files.data("read_file", path="big", page=n + 1) for n in range(count)]
    assert "".join(page["text"] for page in pages) == text
    [match] = (await files.data("search_files", text="needle"))["matches"]
    assert match == {"path": "big", "line": 3002, "page": count, "text": "the Needle"}
    assert f"ends with page {count}" in await files.error("read_file", path="big", page=99)


async def test_errors_say_what_to_try(files, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/notes.md").touch()
    (tmp_path / "program").write_bytes(b"\x7fELF\2\1\1\0\0\0" + bytes(range(256)))
    os.mkfifo(tmp_path / "pipe")
    assert "names are: docs/notes.md" in await files.error("read_file", path="note.md")
    assert "folder" in await files.error("read_file", path="docs")
    assert "not a text file" in await files.error("read_file", path="program")
    assert "not an ordinary file" in await files.error("read_file", path="pipe")
    assert "not an ordinary file" in await files.error("write_file", path="pipe", content="")
    assert "It takes: path, page" in await files.error("read_file", file="a")
    assert await files.error("read_file") == "path: Field required"


async def test_listing_is_bounded_and_filtered(files, tmp_path):
    (tmp_path / "logs").mkdir()
    for n in range(250):
        (tmp_path / f"logs/{n}.log").touch()
    (tmp_path / "z.CSV").touch()
    listing = await files.data("list_files")
    assert (len(listing["paths"]), listing["complete"]) == (200, False)
    assert {"logs/", "z.CSV"} <= set(listing["paths"])
    assert (await files.data("list_files", pattern="**/*.csv"))["paths"] == ["z.CSV"]


async def test_search_never_shows_secrets(files, tmp_path):
    (tmp_path / ".ssh").mkdir()
    for name in (".env.local", ".ssh/key", "vagus.json", "open.txt"):
        (tmp_path / name).write_text("token")
    (tmp_path / "alias").symlink_to(".env.local")
    found = await files.data("search_files", text="token")
    assert [match["path"] for match in found["matches"]] == ["open.txt"]
    assert "consent" in await files.error("search_files", text="token", path=".env.local")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        (ElicitResult(action="accept", content={"allow": True}), "KEY=1"),
        (ElicitResult(action="accept", content={"allow": False}), "needs the user's consent"),
        (ElicitResult(action="decline"), "needs the user's consent"),
    ],
)
async def test_a_secret_is_read_only_if_the_user_agrees(files, tmp_path, mode, answer, shown):
    (tmp_path / ".env").write_text("KEY=1")

    async def user(context, question):
        assert ".env" in question.message
        return answer

    async with files.client(mode=mode, elicitation_callback=user) as client:
        result = await client.call_tool("read_file", {"path": ".env"})
    assert shown in result.content[0].text


async def test_with_nobody_to_ask_the_option_gives_consent(files, tmp_path):
    assert '"allow"' in await files.error("write_file", path=".git/hooks/x", content="")
    allowed = Bundled("files", roots=[tmp_path], allow=[".git/hooks"])
    await allowed.data("write_file", path=".git/hooks/x", content="")
    assert "consent" in await allowed.error("write_file", path=".git/config", content="")


async def test_writes_are_undone_in_reverse_by_a_later_server(files, tmp_path):
    first = await files.data("write_file", path="new/a", content="one")
    second = await files.data("edit_file", path="new/a", old_text="one", new_text="two")
    later = Bundled("files", roots=[tmp_path])
    assert "has changed since" in await later.error("undo", change=first["change"])
    await later.data("undo", change=second["change"])
    assert (tmp_path / "new/a").read_text() == "one"
    await later.data("undo", change=first["change"])
    assert not list(tmp_path.iterdir())
    assert "already undone" in await later.error("undo", change=first["change"])


async def test_only_the_newest_changes_are_kept(files, home, monkeypatch):
    monkeypatch.setattr(changes, "MAX_UNDO_RECORDS", 2)
    made = [(await files.data("write_file", path=name, content=""))["change"] for name in "abc"]
    assert sorted(path.name for path in (home / "undo").iterdir()) == made[1:]


async def test_a_write_that_fails_leaves_nothing_to_undo(tmp_path):
    (tmp_path / "folder").mkdir()
    files = Bundled("files", roots=[tmp_path])
    assert "is a folder" in await files.error("write_file", path="folder", content="x")
    assert not list(changes._undo_folder().iterdir())
