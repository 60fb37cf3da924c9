import asyncio
import subprocess

import pytest

from tests.support.bundled import Bundled
from vagus.toolbox import git as server
from vagus.toolbox.framework import StartupError


def git(folder, *arguments):
    author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "commit.gpgsign=0"]
    subprocess.run(["git", *author, *arguments], cwd=folder, check=True, capture_output=True)


def commit(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    git(folder, "add", name)
    git(folder, "commit", "-m", f"Write {name}")


@pytest.fixture
def branch(tmp_path):
    git(tmp_path, "init", "-b", "main")
    commit(tmp_path, "old.txt", "merged\n")
    git(tmp_path, "switch", "-c", "work")
    commit(tmp_path, "app/a.txt", "committed\n")
    return tmp_path


async def read(client, uri):
    return (await client.read_resource(uri)).contents[0].text


async def test_the_prompt_loads_all_of_the_branch_and_no_secret(branch):
    commit(branch, ".env", "TOKEN=1\n")
    (branch / "app/a.txt").write_text("committed\nedited\n")
    (branch / "新.txt").write_text("untracked\n")
    (branch / "vagus.json").write_text("TOKEN")
    async with Bundled("git", roots=[branch]).client() as client:
        log, diff, request = (await client.get_prompt("generate_pr")).messages
    added = [line for line in diff.content.resource.text.splitlines() if line.startswith("+")]
    assert added == ["+++ b/app/a.txt", "+committed", "+edited", "+++ b/新.txt", "+untracked"]
    assert "Ada: Write app/a.txt" in log.content.resource.text
    assert "old.txt" not in log.content.resource.text
    assert "Conventional Commits" in request.content.text


async def test_an_edit_and_a_commit_are_announced(branch):
    async with Bundled("git", roots=[branch]).client() as client:
        async with client.listen(resource_subscriptions=["git://diff"]) as events:
            assert "later" not in await read(client, "git://diff")
            (branch / "old.txt").write_text("later\n")
            await anext(events)
            assert "+later" in await read(client, "git://diff")
        async with client.listen(resource_subscriptions=["git://log"]) as events:
            await read(client, "git://log")
            git(branch, "commit", "-am", "Say later")
            await anext(events)
            assert "Say later" in await read(client, "git://log")


async def test_edits_are_announced_where_the_folder_cannot_be_watched(branch, monkeypatch):
    async def refusing(*_, **__):
        raise OSError("OS file watch limit reached")
        yield

    monkeypatch.setattr(server, "awatch", refusing)
    monkeypatch.setattr(server, "_POLL_SECONDS", 0.01)
    async with (
        Bundled("git", roots=[branch]).client() as client,
        client.listen(resource_subscriptions=["git://diff"]) as events,
    ):
        await read(client, "git://diff")
        (branch / "old.txt").write_text("later\n")
        assert (await anext(events)).uri == "git://diff"


@pytest.mark.filterwarnings("ignore:resources/subscribe")
async def test_a_handshake_client_hears_of_an_edit_too(branch):
    heard = asyncio.Queue()
    async with Bundled("git", roots=[branch]).client(
        mode="legacy", message_handler=heard.put
    ) as client:
        await read(client, "git://diff")
        await client.subscribe_resource("git://diff")
        (branch / "old.txt").write_text("later\n")
        assert (await heard.get()).params.uri == "git://diff"


async def test_a_new_repository_works_and_a_plain_folder_is_explained(tmp_path):
    with pytest.raises(StartupError, match="not a git repository"):
        Bundled("git", roots=[tmp_path])
    git(tmp_path, "init")
    (tmp_path / "a").write_text("first\n")
    async with Bundled("git", roots=[tmp_path]).client() as client:
        assert "+first" in await read(client, "git://diff")
        assert await read(client, "git://log") == "There are no commits yet."
