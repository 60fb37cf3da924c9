import json

import pytest

from tests.support.command import json_lines, vagus, write_config
from tests.support.runs import desk
from tests.support.scripted_model import ScriptedServer, call
from vagus import Host
from vagus.agent.spec import RunSpec
from vagus.cli.resume import host_for_run
from vagus.cli.runs import runs
from vagus.guard.caller import Caller

HOSTILE = "<script>alert(1)</script> ``` \x1b[2J"


def test_a_paused_run_is_listed_resumed_from_elsewhere_and_shown(tmp_path, home):
    with ScriptedServer([call("desk__edit", text=HOSTILE), "Edited."]) as model:
        config = write_config(tmp_path, model=model.config, mcpServers={"desk": desk(tmp_path)})
        assert vagus("run", "改一下", "--config", config, cwd=tmp_path).returncode == 3
        (listed,) = json.loads(vagus("runs", "--json", cwd=home).stdout)
        assert (listed["status"], listed["title"]) == ("paused", "改一下")
        resumed = vagus("resume", listed["run_id"][:6], "--approve", "--json", cwd=home)
    first, *_, last = json_lines(resumed.stdout)
    assert (resumed.returncode, first["type"], last["answer"]) == (0, "run_started", "Edited.")

    text, markdown, html = (
        vagus("show", listed["run_id"], "--format", form).stdout
        for form in ("text", "markdown", "html")
    )
    assert all(part in text for part in ("改一下", "desk__edit", "Approved by", "Edited."))
    assert "\x1b" not in text + markdown + html
    assert "````\ntext: <script>" in markdown and "<script>" not in html


@pytest.mark.full
def test_a_recorded_job_is_replayed_for_another_customer_with_no_model_and_undone(tmp_path):
    script = [
        call("desk__find_customer", name="Alice"),
        call("desk__orders", customer="C-1042"),
        call("files__write_file", path="C-1042.txt", content="Alice:\nO-501 250\nO-502 125\n"),
        "Written.",
    ]
    servers = {"desk": desk(tmp_path), "files": {"builtin": "files"}}
    with ScriptedServer(script) as model:
        config = write_config(tmp_path, model=model.config, mcpServers=servers)
        ran = vagus(
            "run", "File Alice's orders", "--yes", "--json", "--config", config, cwd=tmp_path
        )
    run_id = json_lines(ran.stdout)[0]["run_id"]
    assert vagus("macro", "save", run_id, "orders", "--param", "name=Alice").returncode == 0

    (tmp_path / "changed").touch()
    words = ("macro", "run", "orders", "name=Bob", "--yes", "--json", "--config", config)
    replay = vagus(*words, cwd=tmp_path)
    assert replay.returncode == 0, replay.stdout + replay.stderr
    assert (tmp_path / "C-2077.txt").read_text() == "Bob:\nO-777 990\n"
    assert "The schema of desk__orders has changed" in replay.stdout

    undone = vagus("undo", json_lines(replay.stdout)[0]["run_id"])
    assert "Undone:\n  files__write_file" in undone.stdout
    assert not (tmp_path / "C-2077.txt").exists() and (tmp_path / "C-1042.txt").exists()
    assert "Could not be undone:\n  desk__" in undone.stdout
    assert "done, partly undone" in vagus("runs", "--status", "done").stdout


async def test_a_run_whose_process_died_is_found_by_its_status(capsys):
    def pay() -> None: ...

    with ScriptedServer([call("pay")]) as model:
        async with Host.from_config({"model": model.config}, tools=[pay]) as host:
            died = await host.runs.start(RunSpec())
            await host.runs.cancel((await host.run("Pay")).run_id)
    await runs(status="stopped", limit=1, json=True)
    assert [each["run_id"] for each in json.loads(capsys.readouterr().out)] == [died]


async def test_another_callers_run_is_not_resumed_with_this_folders_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Host(bundled=False) as host:
        for name, servers in (("ada", set()), ("user", {"files", "tables"})):
            run_id = await host.runs.start(RunSpec(caller=Caller(name=name)))
            record = await host.store.journal.find(run_id)
            assert set(host_for_run(record, None).config.servers) == servers
