import asyncio
import random

import pytest

from tests.support.shell import git, project, shell_in, tree, write
from vagus.toolbox.shell import snapshots

__all__ = ["project"]
BOTH = pytest.mark.parametrize("sandbox", [False, pytest.param({}, marks=pytest.mark.full)])


def actions(changes, folder):
    return {each["path"].removeprefix(f"{folder}/"): each["action"] for each in changes}


@BOTH
async def test_a_failed_command_reports_its_changes_and_is_undone(project, sandbox):
    write(project, {"a": "1\n", "d/b": "2", "same": "3"})
    before = tree(project)
    async with shell_in(project, sandbox=sandbox) as shell:
        ran = await shell.run("echo x >> a; rm -r d; mkdir n; echo > n/$'\\xff'; touch same; false")
        changes = ran.meta["vagus/changes"]
        assert actions(changes, project) == {"a": "replace", "d/b": "delete", "n/\ufffd": "create"}
        assert changes[0]["diff"][-1] == "+x"
        assert not (await shell.undo(ran)).is_error
    assert tree(project) == before


@pytest.mark.parametrize("review", [False, True])
async def test_any_series_of_commands_is_undone_exactly(project, review):
    rng = random.Random(7)
    steps = (
        "echo {n} > {p}",
        "rm -rf {p}",
        "mkdir -p {p}",
        "ln -s {q} {p}",
        "mv {p} {q}",
        "chmod 750 {p}",
    )
    paths = "a", "b", "a/c", "b/d", "a/c/e", "f"
    write(project, {"a/c/e": "1", "f": "2"})
    async with shell_in(project, sandbox=False, review=review) as shell:
        history = []
        for n in range(15):
            words = [
                rng.choice(steps).format(n=n, p=rng.choice(paths), q=rng.choice(paths))
                for _ in range(4)
            ]
            before, ran = tree(project), await shell.run("; ".join(words))
            results = [ran]
            if "vagus/held" in (ran.meta or {}):
                assert before.items() <= tree(project).items()
                results.append(await shell.apply(ran))
                assert not results[1].is_error, (words, results[1].content)
            history.append((before, results))
        for before, results in reversed(history):
            for result in reversed(results):
                assert not (await shell.undo(result)).is_error
            assert tree(project) == before


async def test_undo_spares_later_edits_and_names_what_it_cannot_restore(project, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 10)
    write(project, {"a": "1", "b": "2", "big": "x" * 11, "node_modules/m/i.js": ""})
    async with shell_in(project, sandbox=False) as shell:
        ran = await shell.run("echo x | tee a b; rm -r big node_modules/m")
        write(project, {"b": "mine"})
        text = (await shell.undo(ran)).content[0].text
    assert ((project / "a").read_text(), (project / "b").read_text()) == ("1", "mine")
    assert "b has changed since" in text and "big has no saved copy" in text
    assert "node_modules" in text


async def test_undo_leaves_a_new_repository_whole(project):
    async with shell_in(project, sandbox=False) as shell:
        ran = await shell.run("git init -q; touch a")
        git(project, "commit", "--allow-empty", "-qm", "mine")
        await shell.undo(ran)
    assert (git(project, "log", "--format=%s"), tree(project)) == ("mine\n", {})


@BOTH
async def test_checkpoints_hold_no_secret(project, home, sandbox, monkeypatch):
    monkeypatch.setenv("VAGUS_PROTECTED", f'["{project}/keys.txt"]')
    names = ".env", "app/.envs/local", ".ssh/id", "vagus.json", "keys.txt"
    write(project, dict.fromkeys(names, "hunter2") | {"a": "ordinary"})
    async with shell_in(project, sandbox=sandbox) as shell:
        await shell.run("rm a; echo more >> .env")
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"ordinary" in stored and b"hunter2" not in stored


async def test_an_interrupted_command_is_undone_by_its_text(project):
    command = "echo x > a; sleep 600"
    async with shell_in(project, sandbox=False) as shell:
        call = asyncio.create_task(shell.run(command))
        while not (project / "a").exists():
            await asyncio.sleep(0.01)
        call.cancel()
        assert not (await shell.call("undo", interrupted=command)).is_error
    assert not tree(project)


async def test_undo_of_a_job_lists_only_what_no_command_accounts_for(project):
    async with shell_in(project, sandbox=False) as shell:
        job = await shell.run("touch built; sleep 600", background=True)
        while not (project / "built").exists():
            await asyncio.sleep(0.01)
        await shell.ok("touch edited")
        assert (await shell.undo(job)).structured_content["remains"][0].endswith("stay: built")


@BOTH
async def test_review_holds_back_all_but_new_ordinary_files(project, sandbox):
    write(project, {"a": "1", "b": "2", "tools/crm.py": "", ".pytest_cache/CACHEDIR.TAG": ""})
    async with shell_in(project, sandbox=sandbox, review=True) as shell:
        shell.meta["vagus/steering"] = [str(project / "tools")]
        harmless = await shell.run("ls | wc -l; echo x >> .pytest_cache/CACHEDIR.TAG")
        assert not harmless.meta.keys() & {"vagus/held", "vagus/changes"}
        before = tree(project)
        ran = await shell.run("echo x | tee a new AGENTS.md .envrc tools/json.py; rm b")
        assert tree(project).items() - before.items() == {
            (project / "new", tree(project)[project / "new"])
        }
        preview = await shell.apply(ran, **{"vagus/preview": True})
        assert actions(preview.structured_content["changes"], project) == {
            "a": "replace",
            "b": "delete",
            **dict.fromkeys(["AGENTS.md", ".envrc", "tools/json.py"], "create"),
        }
        assert (project / "b").exists()
        assert not (await shell.apply(ran)).is_error
        assert (project / ".envrc").read_text() == "x\n" and not (project / "b").exists()
        assert (await shell.apply(ran)).is_error


@pytest.mark.full
async def test_review_makes_read_only_what_it_could_not_put_back(project, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 10)
    write(project, {"data/big": "x" * 11, "py/pyvenv.cfg": "", "node_modules/m/i.js": ""})
    before = tree(project)
    async with shell_in(project, review=True) as shell:
        await shell.run("rm -rf data py node_modules; echo x > py/evil.pth")
        monkeypatch.setattr(snapshots, "MAX_ENTRIES", 0)
        assert "can write only in /tmp" in await shell.text("touch AGENTS.md")
    assert tree(project) == before


@pytest.mark.full
async def test_no_job_is_a_way_round_review(project):
    async with shell_in(project) as shell:
        waiting = "until [ -e /tmp/go ]; do sleep 0.01; done; touch AGENTS.md"
        await shell.run(waiting, background=True)
        shell.meta["vagus/review"] = True
        assert "was stopped" in await shell.text("touch /tmp/go")
        job = (await shell.run(waiting, background=True)).structured_content["job"]
        ended = await shell.call("read_job", job=job, wait_seconds=60)
    assert ended.structured_content["exit_code"] == 1 and not tree(project)
