import asyncio
from contextlib import suppress

import psutil
import pytest

from tests.support.runs import rig
from tests.support.scripted_model import call
from vagus.agent.state import RunState
from vagus.errors import ConfigError
from vagus.runs.turns import TurnRequest

pytestmark = pytest.mark.full


@pytest.fixture
def folder(tmp_path):
    return tmp_path


def config(folder):
    options = {"roots": [str(folder)]}
    servers = {
        "files": {"builtin": "files", "options": options},
        "shell": {"builtin": "shell", "options": options},
    }
    return {"mcpServers": servers}


def texts(folder):
    return {path.name: path.read_text() for path in folder.glob("*.txt")}


def sleepers():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if process.cmdline() == ["sleep", "601"] else []
    return found


async def journal(r, run):
    return [entry.event for entry in await r.host.store.journal.read(run.id)]


async def test_a_rewind_restores_the_conversation_and_the_files(folder):
    script = [
        *(call("files__write_file", path="a.txt", content="1"), "first done"),
        call("files__edit_file", path="a.txt", old_text="1", new_text="2"),
        *(
            call("shell__run_command", command="echo x | tee a.txt b.txt c.txt; false"),
            "second done",
        ),
        *(call("shell__run_command", command="rm b.txt"), "third done"),
        "fourth done",
    ]
    async with rig(script, config(folder)) as r, r.start(yes=True) as run:
        for message in ("first", "second", "third"):
            await r.turn(run, message)
        (folder / "c.txt").write_text("mine")
        before = await journal(r, run)

        preview = str(await r.runs.preview_undo(run.id, 2))
        would, _, cannot = preview.partition("Cannot be undone:")
        assert (
            "lose 2 turns" in would and f"delete {folder}/b.txt" in would and "edit_file" in would
        )
        assert "c.txt has changed since" in cannot and "a.txt has" not in cannot
        assert (texts(folder), await journal(r, run)) == ({"a.txt": "x\n", "c.txt": "mine"}, before)

        finished = await r.send(run, TurnRequest(rewind=2))
        assert finished.status == "done" and "c.txt has changed since" in finished.answer
        assert texts(folder) == {"a.txt": "1", "c.txt": "mine"}
        await r.turn(run, "fourth")
        seen = repr(r.requests[-1].history)
        assert "first done" in seen and "second" not in seen and "third" not in seen
        after = await journal(r, run)
        assert after[: len(before)] == before
        assert [start.text for start in RunState(after).turn_starts] == ["first", "fourth"]
        with pytest.raises(ConfigError, match="from 1 to 2"):
            await r.send(run, TurnRequest(rewind=3))


async def test_an_interrupted_command_is_rewound_and_jobs_end_with_their_run(folder):
    script = [
        call("shell__run_command", command="exec sleep 601", background=True),
        "started",
        call("shell__run_command", command="echo x > a.txt; sleep 600"),
    ]
    async with rig(script, config(folder)) as r:
        async with r.start(yes=True) as run:
            await r.turn(run, "start")
            turn = asyncio.create_task(r.turn(run, "write"))
            while not (texts(folder) and (jobs := sleepers())):
                assert not turn.done()
                await asyncio.sleep(0.01)
            job = jobs[0]
            turn.cancel()
            await asyncio.wait([turn])
            await r.send(run, TurnRequest(rewind=2))
            assert texts(folder) == {} and job.is_running()
        assert not job.is_running()
