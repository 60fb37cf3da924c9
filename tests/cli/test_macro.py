"""`vagus macro`, with the bundled servers."""

import email.policy
from subprocess import CompletedProcess

import pytest

from tests.support.command import json_lines, write_config
from tests.support.scripted_model import ScriptedServer, call
from vagus.cli.dispatch import dispatch
from vagus.macros.files import read_macro, write_macro

SQL = "select region, sum(amount) total from sales group by 1 order by 1"
SERVERS = {name: {"builtin": name} for name in ("tables", "mail", "files")}
OLD_MACRO = '"""Greet.\n\nRecorded from run ab12.\n"""\ndef main(city: str = "New York"): pass\n'


def mailing(body):
    return [
        call("tables__query", paths=["sales.csv"], sql=SQL),
        call("mail__send", to=["boss@example.com"], subject="Sales totals", body=body),
        "Sent.",
    ]


@pytest.fixture
def job(tmp_path, monkeypatch, capfd):
    """Runs a command with a model that says `script`."""
    (tmp_path / "sales.csv").write_text(
        "region,amount\nNorth,12000.25\nNorth,345.3\nSouth,8100.4\n"
    )

    def command(*words, script=()):
        with ScriptedServer(list(script)) as model:
            config = write_config(tmp_path, model=model.config, mcpServers=SERVERS)
            status = dispatch([*words, "--config", str(config)])
        return CompletedProcess(words, status, *capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    return command


def record(job, script):
    ran = job("run", "Mail the sales totals to boss@example.com", "--yes", "--json", script=script)
    return json_lines(ran.stdout)[0]["run_id"]


def bodies(folder):
    mails = (
        email.message_from_bytes(p.read_bytes(), policy=email.policy.default)
        for p in folder.glob("*.eml")
    )
    return {mail.get_body().get_content().strip() for mail in mails}


@pytest.mark.full
def test_a_macro_is_accounted_for_tried_dry_and_repaired(job, tmp_path):
    saved = job("macro", "save", record(job, mailing("Total 20,445.95. North did best.")), "m")
    assert "20,445.95  ←  sum of total" in saved.stderr and "by its rank" in saved.stderr
    (tmp_path / "sales.csv").write_text("region,value\nNorth,5000.5\nSouth,19711.3\n")
    assert job("macro", "run", "m", "--yes").returncode == 1

    code = read_macro("m").code
    answer = f"The column has a new name.\n```python\n{code.replace('(amount)', '(value)')}```"
    script = [mailing("Repaired.")[1], call("tables__describe", path="sales.csv"), answer]
    proposed = job("macro", "repair", "m", script=script)
    assert proposed.returncode == 3 and read_macro("m").code == code
    assert [line[0] for line in proposed.stdout.splitlines() if "sum(value)" in line] == ["+"]
    assert job("macro", "repair", "m", "--yes", script=[answer]).returncode == 0

    dry = job("macro", "run", "m", "--dry-run")
    assert "Would call mail__send" in dry.stdout and "24,711.80. South did best." in dry.stdout
    assert bodies(tmp_path) == {"Total 20,445.95. North did best."}
    assert job("macro", "run", "m", "--yes").returncode == 0
    assert "Total 24,711.80. South did best." in bodies(tmp_path)


@pytest.mark.full
def test_a_program_that_the_model_writes_is_saved_only_if_it_passes_the_test(job):
    run_id = record(job, mailing("Forecast: 40,892"))
    program = (
        f"def main():\n    rows = tables__query(paths=['sales.csv'], sql={SQL!r})['rows']\n"
        "    body = f'Forecast: {%s:,.0f}'\n"
        "    mail__send(to=['boss@example.com'], subject='Sales totals', body=body)\n"
    )
    constant, derived = program % "40892", program % "2 * sum(row[1] for row in rows)"
    refused = job("macro", "save", run_id, "m", "--write", script=[constant] * 3)
    assert refused.returncode == 1 and "still has 40892" in refused.stderr
    assert job("macro", "save", run_id, "m", "--write", script=[constant, derived]).returncode == 0
    assert "2 * sum" in read_macro("m").code


@pytest.mark.full
def test_a_call_that_was_undone_is_not_recorded(job):
    run_id = record(job, [call("files__write_file", path="wrong.txt", content="x"), "Done."])
    assert job("undo", run_id, "--yes").returncode == 0
    saved = job("macro", "save", run_id, "m")
    assert saved.returncode == 2 and "files__write_file was undone" in saved.stderr


@pytest.mark.parametrize("command", [["macro", "list"], ["doctor"]])
def test_a_broken_macro_and_one_without_the_checks_are_pointed_out(command, tmp_path, capsys):
    write_macro("old", OLD_MACRO)
    write_macro("by_hand", "def main(): pass")
    write_macro("bad", "def main(): pass").write_text("def main(:")
    with ScriptedServer(["ok"]) as model:
        config = write_config(tmp_path, model=model.config, mcpServers={})
        status = dispatch([*command, "--config", str(config)])
    said = "".join(capsys.readouterr())
    assert "bad.py: line 1" in said and said.count("lacks the checks") == 1
    assert "vagus macro save ab12 old --param 'city=New York' --force" in said
    assert status == (command == ["doctor"])
