import asyncio
import json
import plistlib
from datetime import timedelta

import pytest

from tests.support.command import NOTES, json_lines, vagus, write_config
from tests.support.gateway import eventually, served
from tests.support.runs import ALLOW, rig
from tests.support.scripted_model import Refuse, call
from tests.support.site import site
from vagus.cli.dispatch import dispatch
from vagus.hub.hooks import CallHook
from vagus.macros.files import write_macro
from vagus.runs.schedules.job import ScheduledJob
from vagus.runs.schedules.registry import ScheduleRegistry
from vagus.runs.schedules.scheduler import Scheduler

DAY = timedelta(days=1)
NOTIFY = {"tool": "tell", "arguments": {"text": "{schedule} {status}: {message}"}}


class Desk:
    def __init__(self):
        self.sent, self.told = [], []
        self.begun, self.free = asyncio.Event(), asyncio.Event()
        self.free.set()
        self.tools = [self.send, self.tell]

    async def send(self, text: str) -> str:
        self.sent.append(text)
        self.begun.set()
        await self.free.wait()
        return "sent"

    def tell(self, text: str) -> str:
        self.told.append(text)
        return "told"


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk()


def model(request):
    last = request.history[-1]
    return call("send", text=last.text) if len(request.history) == 1 else "Sent."


async def add(r, cron="@daily", task="{yesterday}", **options):
    job = ScheduledJob("", {}, task=task, name="daily", zone="UTC", **options)
    return await ScheduleRegistry(r.runs).add(cron, job)


async def tick(now, *rigs):
    started = [await Scheduler(each.runs).start_due(now) for each in rigs]
    await asyncio.gather(*(task for tasks in started for task in tasks))


async def test_a_time_fires_once_with_two_replicas_a_gap_and_a_clock_set_back(desk):
    async with rig(model, ALLOW, desk.tools) as one, rig(model, ALLOW, desk.tools) as two:
        due = await add(one)
        for days in (-0.01, 0, 0.5, -1, 0, 5.5, 5.6, 3):
            await tick(due + days * DAY, one, two)
        [summary] = await ScheduleRegistry(two.runs).summaries()
    assert desk.sent == [str((due + days * DAY).date()) for days in (-1, 4)]
    assert (summary.next_time, summary.last_run.status) == (due + 6 * DAY, "done")


async def test_a_time_that_comes_during_a_run_waits_for_it(desk):
    desk.free.clear()
    async with rig(model, ALLOW, desk.tools) as one, rig(model, ALLOW, desk.tools) as two:
        due = await add(one)
        first = asyncio.create_task(tick(due, one))
        await desk.begun.wait()
        await tick(due + 2 * DAY, two)
        assert len(desk.sent) == 1
        desk.free.set()
        await first
        await tick(due + 2 * DAY, two)
    assert len(desk.sent) == 2


@pytest.mark.parametrize("mid_call", [False, True])
async def test_a_run_that_a_process_left_is_continued_and_repeats_nothing(desk, mid_call):
    config = ALLOW | {"schedules": {"notify": NOTIFY}, "gateway": {"drainSeconds": 0.01}}
    async with rig(model, config, desk.tools) as r:
        due = await add(r, yes=True)
        if mid_call:
            desk.free.clear()
            [task] = await Scheduler(r.runs).start_due(due)
            await desk.begun.wait()
            task.cancel()
            await r.runs.close()
        else:  # it died between firing and the run's first message
            schedule = await r.host.store.schedules.get("vagus", "daily")
            run_id = await r.runs.start(r.host.run_spec())
            assert await r.host.store.schedules.fire(schedule, due, due + DAY, run_id)
    async with rig(model, config, desk.tools) as r:
        await tick(due, r)
        await tick(due, r)
        [record] = await r.host.store.journal.runs()
    assert (len(desk.sent), record.status) == (1, "paused" if mid_call else "done")
    assert ["outcome unknown" in each for each in desk.told] == [True] * mid_call


async def test_the_owner_is_told_once_of_each_failure_and_question(desk):
    script = [Refuse(400, "no credit"), call("send", text="x"), "Nothing to do."]
    async with rig(script, {"schedules": {"notify": NOTIFY}}, desk.tools) as r:
        due = await add(r)
        for days in (0, 0, 1, 1, 2):
            await tick(due + days * DAY, r)
    failed, waiting = desk.told
    assert failed.startswith("daily failed") and "no credit" in failed
    assert waiting.startswith("daily waits for approval") and "vagus watch" in waiting


async def test_a_notice_that_a_stop_kept_from_leaving_is_given_by_the_next_process(desk):
    class Stop(CallHook):
        async def before_call(self, call):
            raise asyncio.CancelledError

    config = {"schedules": {"notify": NOTIFY}}
    async with rig([], config, desk.tools) as r:
        r.host.hub.hooks.append(Stop())
        due = await add(r)
        await asyncio.wait(await Scheduler(r.runs).start_due(due))
    assert not desk.told
    async with rig([], config, desk.tools) as r:
        await tick(due, r)
        await tick(due, r)
    assert len(desk.told) == 1 and not r.requests


async def test_a_notice_that_cannot_be_given_is_listed(desk):
    async with rig([], {"schedules": {"notify": NOTIFY}}) as r:
        await tick(await add(r), r)
        [summary] = await ScheduleRegistry(r.runs).summaries()
    assert summary.last_run.status == "failed" and "tell" in summary.problem


def test_the_commands(tmp_path, capsys):
    write_macro("sums", "def main(year: int, region: str = 'all'):\n    return year\n")
    config = ["--config", str(write_config(tmp_path, model={"apiKey": "hunter-22"}))]

    def schedule(*words, status=0):
        assert dispatch(["schedule", *words, *config]) == status
        return capsys.readouterr()

    assert "runs: sums year=20" in schedule("add", "sums", "@monthly", "year={last year}").err
    schedule("task", "Sum up.", "@every 3s", "--name", "日报", "--yes", "--allow", "a__*")
    for cause, *words in [
        ("already", "@daily", "year=1"),
        ("never due", "0 9 */31 2 MON#2", "year=1"),
        ("time zone", "@daily", "year=1", "--zone", "Beijing"),
        ("year", "@daily", "year={last month}"),
        ("not a date", "@daily", "year={last yaer}"),
        ("no parameter", "@daily", "year=1", "city=x"),
        ("secret", "@daily", "year=1", "region=hunter-22"),
    ]:
        assert cause in schedule("add", "sums", *words, status=2).err
    assert "not run yet" in schedule().out
    schedule("remove", "sums")
    schedule("remove", "sums", status=2)
    assert [each["name"] for each in json.loads(schedule("--json").out)] == ["日报"]
    service = plistlib.loads(schedule("service", "launchd").out.encode())
    assert service["ProgramArguments"][-3:] == ["serve", *config]
    assert f'"serve" "--config" "{config[1]}"' in schedule("service", "systemd").out


async def test_serve_runs_them_and_the_api_shows_them_to_admins(tmp_path):
    write_macro("count", "def main(year: int):\n    return notes__add(text=str(year + 1))\n")
    async with site(tmp_path) as user:
        job = ScheduledJob("count", {"year": "{this year}"}, name="count", zone="UTC")
        due = await ScheduleRegistry(user.served.host.runs).add("@every 1s", job)
        await eventually(user.waiting)
        assert (await user.waiting())[0]["arguments"] == {"text": str(due.year + 1)}
        [listed] = (await user.get("schedules"))["schedules"]
        assert listed["next_time"] and listed["last_run"]["run_id"]
        await (await user.other("ann")).get("schedules", 403)


@pytest.mark.full
async def test_schedules_outlast_kills_of_serve(tmp_path):
    write_macro("note", "def main():\n    return notes__add(text='tick')\n")
    config = {"mcpServers": {"notes": NOTES}}
    words = ["schedule", "add", "note", "@every 1s", "--yes"]
    path = write_config(tmp_path, **config)

    assert vagus(*words, "--config", path).returncode == 0
    notes = tmp_path / "notes.txt"
    notes.touch()
    for count in (1, 3, 5):
        with served(tmp_path, **config) as serve:
            await eventually(lambda count=count: notes.read_text().count("tick") >= count)
            serve.kill()
    calls = json_lines(vagus("audit", "--json", "--config", path).stdout)
    runs = [each["run"] for each in calls if each["tool"] == "notes__add"]
    assert 5 <= len(notes.read_text().split()) <= len(set(runs))
