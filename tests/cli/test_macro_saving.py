"""The questions of `vagus macro save`."""

from tests.support.recording import recorded
from vagus.cli import macro_saving
from vagus.runs.recording.steps import RecordingChoices


async def test_a_mistyped_list_of_places_is_asked_for_again(monkeypatch, capsys):
    answers = iter(["1;x", "7", "2"])

    async def ask(_prompt, _proposed=""):
        return next(answers)

    monkeypatch.setattr(macro_saving, "ask", ask)
    calls = [("query", {"sql": "select * from sales where month = 3 limit 3"}, "ok")]
    recording = await recorded("Sales of month 3", calls, month="3")
    chosen = await macro_saving.ask_choices(recording, RecordingChoices({"month": "3"}))
    assert chosen.places == {"month": {2}}
    assert capsys.readouterr().err.count("Give numbers from 1 to 2") == 2
