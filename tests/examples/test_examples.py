"""The examples over real servers. What the scripted model writes, it takes from their results."""

import json
from contextlib import ExitStack

import pytest

from tests.support import examples
from tests.support.scripted_model import ScriptedServer, call

pytestmark = pytest.mark.full

SQL = """SELECT coalesce(product, 'Total') AS product,
  sum(sales) FILTER (year = 2025) AS before, sum(sales) FILTER (year = 2026) AS now,
  round(100 * (now / before - 1), 1) AS growth
FROM sales WHERE city = 'Beijing' AND week = 10 GROUP BY ROLLUP (sales.product) ORDER BY 1"""


@pytest.fixture
def scripted(tmp_path):
    def prepare(name, script):
        model = running.enter_context(ScriptedServer(script))
        return examples.Example(name, tmp_path, model.config), model

    with ExitStack() as running:
        yield prepare


def last_result(request):
    return request["messages"][-1]["content"]


def write_report(request):
    *products, total = rows = [line.split(" | ") for line in last_result(request).splitlines()[1:]]
    lines = [
        "# Beijing sales, week 10",
        f"Sales were **¥{total[2]}**, against ¥{total[1]} a year ago: growth of **{total[3]}%**.",
        "```chart bar Sales by product (¥)\nProduct,2025,2026",
        *(",".join(row[:3]) for row in products),
        "```\n\n| Product | 2025 | 2026 | Growth |\n|---|---|---|---|",
        *(f"| {' | '.join(row)}% |" for row in rows),
    ]
    return call("reports__create", path="Beijing-sales.pdf", markdown="\n".join(lines))


def test_sales_are_reported_mailed_and_replayed_for_another_city(scripted):
    mail = {"to": ["sales@example.com"], "subject": "Beijing sales", "body": "See the report."}
    script = [
        call("tables__query", paths=["sales.csv"], sql=SQL),
        write_report,
        call("mail__send", attachments=["Beijing-sales.pdf"], **mail),
        "Sent.",
    ]
    example, model = scripted("sales", script)
    examples.sales(example)

    *_, save, replay = example.commands()
    with examples.mail_server(example) as box:
        example.output([example.events[-1]["run_id"] if word == "RUN" else word for word in save])
        example.output([*replay, "--yes"])
    report = examples.mailed_report(box)
    examples.expect(report, "Shanghai sales", r"growth of 7\.3%")
    assert "17.9" not in report
    assert len(model.requests) == len(script)


def test_a_stock_note_is_saved_after_approval(scripted):
    def write(request):
        return call("files__write_file", path="report.md", content=last_result(request))

    example, _ = scripted("stock-note", [call("stocks__prices", symbol="NVDA"), write, "Saved."])
    examples.stock_note(example)


def test_the_weather_is_told_in_chinese(scripted):
    example, _ = scripted("weather", [call("weather__forecast", place="北京"), last_result])
    examples.weather(example)


def test_a_pull_request_follows_an_edit(scripted):
    def describe(request):
        seen = json.dumps(request["messages"])
        added = [name for name in ("discount", "refund") if seen.count(f"+def {name}") == 1]
        return f"feat(prices): add {' and '.join(added)}"

    example, _ = scripted("pull-request", describe)
    examples.make_branch(example.top)
    with example.start(example.commands()[0]) as script:
        assert script.stdout.readline() == "feat(prices): add discount\n"
        (example.top / "returns.py").write_text("def refund(price):\n    return -price\n")
        for _ in range(100):  # the change is announced a moment after the edit
            print(file=script.stdin, flush=True)
            if "refund" in (title := script.stdout.readline()):
                break
    assert (title, script.returncode) == ("feat(prices): add discount and refund\n", 0)


def test_a_sunlight_map_is_made_with_tiles(scripted):
    assumed = "Assumes noon at the equinox, a clear sky, and no shadows from other hills."
    look = {"title": "Sunlight in the valley", "legend": "Sunlight index (0 to 100)"}
    formula = "80 * (hillshade - 1) / 254 + 20 * (1 - slope / 180)"
    script = [
        call("gis__slope", path="elevation.tif", output="slope.tif"),
        call(
            "gis__hillshade", path="elevation.tif", output="hillshade.tif", azimuth=180, altitude=50
        ),
        call(
            "gis__calculate",
            paths=["hillshade.tif", "slope.tif"],
            formula=formula,
            output="sunlight.tif",
        ),
        call(
            "gis__render_map",
            paths=["sunlight.tif"],
            output="sunlight.png",
            note=assumed,
            colors="inferno",
            **look,
        ),
        call("gis__generate_map_tiles", path="sunlight.tif", output="tiles"),
        assumed,
    ]
    example, _ = scripted("sunlight", script)
    examples.sunlight(example)
    assert not example.asked
