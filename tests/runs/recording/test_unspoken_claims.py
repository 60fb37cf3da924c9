"""Claims that a report makes with signs, marks, order or silence, and not with words."""

import pytest

import vagus
from tests.support.scripted_model import ScriptedServer, call
from vagus.cli.frontend import TerminalFrontend
from vagus.macros.files import write_macro
from vagus.runs.recording.saving import record_macro
from vagus.runs.recording.steps import RecordingChoices
from vagus.runs.turns import TurnRequest

OLD = {"Bonn": 7310.25, "Lima": 5120.75, "Pune": 2040.15}
NEW = {"Bonn": 410.35, "Lima": 9230.45, "Pune": 6150.85}
TASK = "Mail the totals"


def lines(rows, form="{}: {}"):
    return "\n".join(form.format(*row) for row in rows.items())


async def replay(task, body, sql="select * from sales", keep=()):
    """Record a run that mails `body`, and return the mails that its macro sends on new data."""
    data, sent = dict(OLD), []

    def query(sql: str) -> dict:
        """Query the sales."""
        return {"columns": ["city", "total"], "rows": [list(row) for row in data.items()]}

    def send(body: str) -> str:
        """Send a mail."""
        sent.append(body)
        return "sent"

    async def run(host, spec):
        run_id = await host.runs.start(spec)
        await (await host.runs.send(run_id, TurnRequest(message=task), TerminalFrontend())).wait()
        return run_id

    with ScriptedServer([call("query", sql=sql), call("send", body=body), "Done."]) as model:
        config = {"model": model.config, "mcpServers": {}}
        tools = [vagus.Tool(query, read_only=True), send]
        async with vagus.Host.from_config(config, tools=tools) as host:
            run_id = await run(host, host.run_spec(yes=True))
            choices = RecordingChoices({}, frozenset(), keep, {}, "")
            code = (await record_macro(run_id, await host.runs.state(run_id), choices)).code
            write_macro("m", code, replace=True)
            await run(host, host.run_spec(yes=True).for_macro("m", {}, code))
            assert sent == [body, body]
            data.update(NEW)
            await run(host, host.run_spec(yes=True).for_macro("m", {}, code))
    return sent[2:]


@pytest.mark.parametrize(
    ("task", "body"),
    [
        (TASK, "**Bonn**: 7310.25\nLima: 5120.75\nPune: 2040.15"),
        (TASK, "Bonn 7310.25, Lima 5120.75, Pune 2040.15*"),
        (TASK, "Bonn > Lima > Pune"),
        (TASK, "Total 14471.15 █████"),
        (TASK, lines(OLD, "{}: {} (+)")),
        ("Mail the cities above 2000", lines(OLD)),
        ("把销售额超过2千的城市发给我", lines(OLD)),
        ("Mail the cities that grew", lines(OLD)),
        ("Mail the totals, and warn me if any is negative", lines(OLD)),
        ("Mail the total. Is it larger than usual?", "Total: 14471.15\nLarger than usual: no"),
    ],
)
async def test_a_claim_with_no_words_stops_a_replay_on_other_data(task, body):
    assert await replay(task, body) == []


@pytest.mark.parametrize(
    ("task", "form", "options"),
    [
        (TASK, "* **{}**: {}", {}),
        (TASK, "> ● {} -> {}", {}),
        ("Mail the totals in under 100 words, today if possible", "{}: {}", {}),
        ("Mail the totals, sorted by city", "{}: {}", {}),
        ("Mail the cities above 300", "{}: {}", {"sql": "select * from sales where total > 300"}),
        ("Mail the cities above 300", "{}: {}", {"keep": ("above 300",)}),
    ],
)
async def test_layout_and_limits_that_claim_nothing_are_replayed(task, form, options):
    assert await replay(task, lines(OLD, form), **options) == [lines(NEW, form)]


@pytest.mark.parametrize("task", ["Mail the totals, largest first", "把销售额从高到低发给我"])
async def test_rows_that_came_in_the_wanted_order_by_chance_are_sorted(task):
    assert await replay(task, lines(OLD)) == ["Lima: 9230.45\nPune: 6150.85\nBonn: 410.35"]


async def test_a_ranking_that_was_alphabetical_by_chance_follows_the_figures():
    assert await replay("Mail the cities ranked", "Bonn, Lima, Pune") == ["Lima, Pune, Bonn"]
    numbered = await replay("Mail the cities", "1. Bonn\n2. Lima\n3. Pune")
    assert numbered == ["1. Lima\n2. Pune\n3. Bonn"]
