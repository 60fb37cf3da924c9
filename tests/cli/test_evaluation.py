"""`vagus eval --answers`, with a scripted model as the one that answers and as the judge."""

import json

import pytest

from tests.support.command import vagus
from tests.support.scripted_model import ScriptedServer, call

pytestmark = pytest.mark.full

QUESTIONS = [
    {"query": "holiday days", "gold": ["leave.md"], "points": ["25 days", "ask Mary"]},
    {"query": "company car", "gold": ["cars.md"], "answers": ["four years"]},
]


def answering(holiday):
    def step(request):
        last = request["messages"][-1]
        if last["role"] == "user":
            return call("knowledge__search", query=last["content"].splitlines()[-1])
        return holiday if "holiday" in last["content"] else "four years"

    return step


def judging(request):
    """Judges by the letter. For the answer "garble", it leaves out the points."""
    given = json.loads(request["messages"][-1]["content"])
    if given["answer"] == "garble":
        return '{"claims": [], "points": []}'
    claims = [
        {"claim": each, "supported": each in " ".join(given["passages"])}
        for each in given["answer"].split("; ")
    ]
    points = [{"point": each, "covered": each in given["answer"]} for each in given["expected"]]
    return json.dumps({"claims": claims, "points": points})


def test_answers_are_scored_and_two_settings_compared(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/leave.md").write_text("Staff get 25 days of holiday. To book, ask Mary.")
    (tmp_path / "docs/cars.md").write_text("A company car is replaced after four years.")
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)))

    def both(request):
        is_judging = "You judge" in request["messages"][0]["content"]
        return judging(request) if is_judging else answering("25 days; a free yacht")(request)

    with ScriptedServer(both) as first, ScriptedServer(answering("garble")) as second:
        servers = {"knowledge": {"builtin": "knowledge", "options": {"embeddingModel": False}}}
        for name, model in (("a.json", first), ("b.json", second)):
            (tmp_path / name).write_text(json.dumps({"model": model.config, "mcpServers": servers}))
        vagus("index", "docs", "--config", "a.json", cwd=tmp_path)
        command = ["eval", "q.jsonl", "--answers", "--config", "a.json", "--against", "b.json"]
        scores = json.loads(vagus(*command, "--json", cwd=tmp_path).stdout)
        shown = vagus(*command, cwd=tmp_path)

    assert (scores["faithfulness"], scores["coverage"], scores["recall@5"]) == (0.75, 0.75, 1)
    holiday = scores["answers"][0]
    assert (holiday["unsupported"], holiday["uncovered"]) == (["a free yacht"], ["ask Mary"])
    assert holiday["usage"]["requests"] == 2 and scores["input_tokens"] > 0
    other = scores["against"]
    assert (other["failed_or_unjudged"], other["answers"][0]["coverage"]) == (1, None)
    assert ["coverage", "0.75", "1", "+0.25"] in map(str.split, shown.stdout.splitlines())
    assert "a.json: holiday days Unsupported: a free yacht" in shown.stderr
