import os

import pytest

from tests.support.programs import NODE_BIN, program
from tests.support.recording import Stopped, calls_of, recorded
from tests.support.runs import ALLOW, Person, rig
from tests.support.scripted_model import call
from tests.support.services import serving
from vagus.cli.manage.presets import preset_entry
from vagus.events import ProposedCall
from vagus.macros.files import write_macro
from vagus.runs.recording.saving import record_macro
from vagus.runs.recording.steps import RecordingChoices

SCRIPT = """<meta charset=utf-8><script>function query() {
  total.innerText = `Total for ${city.value}: ${{北京: 1200, 上海: 3400}[city.value]}`}</script>"""
FIELD = "<input id=city aria-label=City>"
BUTTON = "<button onclick=query()>Query</button>"
FIRST = f"{SCRIPT}<h1>Portal</h1>{FIELD}{BUTTON}<h2 id=total></h2>"
REDESIGNED = (
    f"{SCRIPT}<nav><a href=/>Home</a><input aria-label=Search><button>Delete all</button></nav>"
    f"<p>Visitors: 1200</p><main><p id=total></p>"
    f"<div>{BUTTON}</div><section>{FIELD}</section></main>"
)


@pytest.mark.full
async def test_browser_work_replays_on_a_page_whose_layout_has_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{NODE_BIN}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    entry = await preset_entry("browser", form=None)
    flags = dict.fromkeys([*entry["args"][2:], *["--no-sandbox"] * (os.geteuid() == 0)])
    entry |= {"command": program("playwright-mcp"), "args": list(flags)}
    pages, written = [FIRST], []

    def write_cells(rows: list[list[str | int]]) -> str:
        """Write rows."""
        written.append(rows)
        return "Written."

    with serving(lambda *_: (200, pages[-1].encode(), {"Content-Type": "text/html"})) as url:
        script = [
            call("browser__browser_navigate", url=url),
            call("browser__browser_snapshot"),
            call("browser__browser_type", target="e3", text="北京", element="The city field"),
            call("browser__browser_click", target="e4"),
            call("browser__browser_snapshot"),
            call("write_cells", rows=[["City", "Total"], ["北京", 1200]]),
            "Done.",
        ]
        async with rig(script, ALLOW | {"mcpServers": {"browser": entry}}, [write_cells]) as r:
            run_id = (await r.run(f"Get the total of 北京 from {url}", Person(*[True] * 9))).run_id
            choices = RecordingChoices({"city": "北京"})
            code = (await record_macro(run_id, await r.runs.state(run_id), choices)).code
            write_macro("portal", code)
            ends = []
            for page in (REDESIGNED, REDESIGNED.replace("Query<", "Search<")):
                pages.append(page)
                replay = ProposedCall("macro", "macro__portal", {"city": "上海"})
                ends.append(await r.run(person=Person(*[True] * 9), call=replay, instructions=code))
    assert ends[0].status == "done", ends[0].reason + code
    assert written == [[["City", "Total"], [*row]] for row in (("北京", 1200), ("上海", 3400))]
    assert ends[1].status == "failed" and "0 of button 'Query'" in ends[1].reason


def listing(*names):
    lines = (
        f'  - row [ref=e{n}1]:\n    - cell "{name}" [ref=e{n}2]\n    - button "Open" [ref=e{n}3]'
        for n, name in enumerate(names, 1)
    )
    return "\n".join(["```yaml", "- table [ref=e1]:", *lines, "```"])


async def test_one_of_several_like_buttons_is_found_by_the_text_beside_it():
    calls = [
        ("browser_snapshot", {}, listing("Ann", "Bob")),
        ("browser_click", {"target": "e23"}, "ok"),
    ]
    later = {"browser_snapshot": listing("Bob", "Ann", "Cy")}
    made = await calls_of(await recorded("Open Bob", calls, name="Bob"), later, name="Cy")
    assert made[-1] == ("browser_click", {"target": "e33"})
    with pytest.raises(Stopped, match="choice of Bob"):
        await calls_of(await recorded("Open the latest", calls), later)
