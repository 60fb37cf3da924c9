"""The examples that drive Chromium, run by the commands in their READMEs."""

import csv
import html
import os
import re

import pytest

from tests.support.browser import HTML, browser, reference
from tests.support.examples import EXAMPLES, Example
from tests.support.programs import NODE_BIN, program
from tests.support.scripted_model import ScriptedServer, call
from tests.support.services import serving

pytestmark = pytest.mark.full


def with_browser(name, top, model):
    """The example after its `add browser`. The server is installed, so npx need not fetch it."""
    example = Example(name, top, model.config)
    (top / "npx").write_text(f'#!/bin/sh\nshift 2\nexec "{program("playwright-mcp")}" "$@"\n')
    (top / "npx").chmod(0o755)
    example.env["PATH"] = os.pathsep.join([str(top), str(NODE_BIN), example.env["PATH"]])
    *_, add, run = example.commands()
    assert "Added" in example.output(add)
    return example, run


def results(request):
    return "\n".join(each["content"] for each in request["messages"] if each["role"] == "tool")


def test_a_shop_is_built_checked_and_published(tmp_path):
    def write(request):
        rows = [row for row in csv.DictReader(results(request).splitlines()) if int(row["stock"])]
        page = "".join(
            f"<li>{html.escape(row['name'])} ¥{row['price']} <button onclick='cart.value="
            f"+cart.value+{row['price']}'>Add {row['sku']}</button>"
            for row in rows
        )
        page = f"<meta charset=utf-8><ul>{page}</ul>Cart: <output id=cart></output>"
        return [
            call("files__write_file", path="site/index.html", content=page),
            call("publish__preview", path="site"),
        ]

    def visit(request):
        url = re.search(r"http://\S+", results(request))[0]
        return [browser("navigate", url=url), browser("snapshot")]

    def buy(request):
        clicks = [browser("click", target=reference(results(request), it)) for it in ("T01", "T02")]
        return [*clicks, browser("snapshot")]

    script = [
        call("files__read_file", path="products.csv"),
        *(write, visit, buy),
        call("publish__deploy", path="site", target="live"),
        lambda request: re.findall(r"status.*", results(request))[-1],
    ]
    with ScriptedServer(script) as model:
        example, run = with_browser("shop", tmp_path, model)
        www, live_when_asked = example.folder / "www", []
        answer = example.run(run, on_question=lambda: live_when_asked.append(www.exists()))
    assert "144.5" in answer and (example.asked, live_when_asked) == (["publish__deploy"], [False])
    assert (www / "index.html").read_text("utf-8").count("<li>") == 5


@pytest.mark.filterwarnings("ignore:Workbook contains no default style")
def test_a_figure_from_a_form_is_typed_into_gnumeric(tmp_path):
    import openpyxl

    def fill(request):
        city, year, query = (
            reference(results(request), it) for it in ("textbox", "combo", "button")
        )
        return [
            browser("type", target=city, text="上海"),
            browser("select_option", target=year, values=["2026"]),
            browser("click", target=query),
            browser("snapshot"),
            call("desktop__open", program="gnumeric", path="totals.xlsx"),
        ]

    def enter(request):
        total = re.search(r"总额: ([\d,]+)", results(request))[1].replace(",", "")
        return [
            call("desktop__press", keys=["Down", "Down", "Right", "Right"]),
            call("desktop__type", text=f"{total}\n"),
            call("desktop__press", keys=["ctrl+s"]),
        ]

    page = (EXAMPLES / "form-to-spreadsheet/portal/index.html").read_bytes()
    with serving(lambda *_: (200, page, HTML)) as url:
        script = [[browser("navigate", url=url), browser("snapshot")], fill, enter, "Saved."]
        with ScriptedServer(script) as model:
            example, run = with_browser("form-to-spreadsheet", tmp_path, model)
            example.run([word.replace("http://127.0.0.1:8765", url) for word in run])
    sheet = openpyxl.load_workbook(example.folder / "totals.xlsx", data_only=True).active
    assert (sheet["C3"].value, sheet["C5"].value, example.asked) == (3415, 5727, [])
    assert "data:image/png" in str(model.requests[-1])
