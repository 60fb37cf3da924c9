from tests.support.command import NOTES, json_lines, write_config
from tests.support.scripted_model import ScriptedServer, call
from vagus.cli.dispatch import dispatch


def test_watching_shows_how_a_run_ended_and_never_makes_it_act(tmp_path, capsys):
    def run(*words):
        status = dispatch([*words, "--json", "--config", str(config)])
        captured = capsys.readouterr()
        return status, json_lines(captured.out)[-1], captured.err

    with ScriptedServer(lambda _: call("notes__add", text="x")) as model:
        config = write_config(tmp_path, model=model.config, mcpServers={"notes": NOTES})
        failed = run("run", "Add", "--yes", "--max-steps", "1")
        paused = run("run", "Add")
        for status, ending, _ in (failed, paused):
            assert run("watch", ending["run_id"])[:2] == (status, ending)
        assert dispatch(["cancel", paused[1]["run_id"], "--config", str(config)]) == 0
        assert run("watch", paused[1]["run_id"])[1]["cause"] == "interrupt"
        assert len(model.requests) == 2 and (tmp_path / "notes.txt").read_text() == "x\n"
        assert "It had failed" in run("resume", failed[1]["run_id"])[2]
