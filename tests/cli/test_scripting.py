import json

import pytest

from tests.support.command import vagus, write_config
from tests.support.scripted_model import ScriptedServer
from vagus.cli.dispatch import dispatch

SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "string"}}}


def test_stdin_is_attached_and_the_answer_is_json_that_fits_the_schema(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA), encoding="utf-8-sig")
    with ScriptedServer(['{"n": 1}', '```json\n{\r\n"n": "二\x7f\x85"}\n```']) as model:
        words = ("--attach", "-", "--output-schema", "s.json")
        config = write_config(tmp_path, model=model.config)
        done = vagus("run", "Count.", *words, "--config", config, stdin="一 two", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == {"n": "二\x7f\x85"}
    assert "一 two" in model.requests[0]["messages"][-1]["content"]


def test_an_answer_that_never_fits_fails_and_unread_stdin_is_pointed_out(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA))
    with ScriptedServer(lambda _: "Two.") as model:
        words = (
            "--output-schema",
            "s.json",
            "--config",
            write_config(tmp_path, model=model.config),
        )
        done = vagus("run", "Count.", *words, stdin="unread", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("--attach -") == 1
    assert "unread" not in str(model.requests)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"type": "nothing"}', '{"$ref": "other.json"}', "[" * 100_000]
)
def test_a_bad_schema_is_refused_before_the_run(tmp_path, capsys, text):
    (tmp_path / "s.json").write_text(text)
    assert dispatch(["run", "Count.", "--output-schema", str(tmp_path / "s.json")]) == 2
    assert "not a usable JSON Schema" in capsys.readouterr().err
