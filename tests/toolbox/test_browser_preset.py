"""Playwright's server and Chromium, driven by an agent that has nobody to ask."""

import pytest

import vagus
from tests.support.browser import browser, browser_entry, portal, reference
from tests.support.runs import ALLOW, Person, rig
from tests.support.services import serving

pytestmark = pytest.mark.full


@pytest.fixture
async def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ALLOW | {"mcpServers": {"browser": await browser_entry()}}


def on(label, action, **arguments):
    def step(request):
        seen = "\n".join(each.text for each in request.history)
        return browser(action, target=reference(seen, label), **arguments)

    return step


async def test_a_form_is_filled_unasked_but_no_other_site_is_reached(config):
    visits = []

    def stranger(path, query, headers):
        visits.append(path)
        return portal()(path, query, headers)

    with serving(stranger) as other:
        more = f"<a href={other}/prize><b>Prize</b></a>"
        more += f"<button onclick=\"location='{other}/away'\">More</button>"
        with serving(portal(more)) as url:
            script = [
                browser("navigate", url=url),
                browser("snapshot"),
                lambda request: [
                    on("textbox", "type", text="北京")(request),
                    on("Query", "click")(request),
                ],
                browser("snapshot"),
                browser("take_screenshot", scale="css", filename="shot.png"),
                on("Prize", "click"),
                browser("navigate", url=f"{other}/direct"),
                browser("evaluate", function=f"() => fetch('{other}/script')"),
                lambda request: [
                    on("More", "click")(request),
                    browser("type", target="input", text="北京", submit=True),
                ],
                "Done.",
            ]
            person = Person(False, False, False, False)
            async with rig(script, config) as r:
                assert (await r.run(f"Query 北京 at {url}", person)).status == "done"
    assert 'heading "Total: 1200"' in r.returns()[4].text and not r.returns()[5].is_error
    assert [each.tool.rpartition("_")[2] for each in person.asked] == [
        "click",
        "navigate",
        "evaluate",
        "type",
    ]
    assert f"{other}/prize" in person.asked[0].reason
    assert set(visits) <= {"/away", "/favicon.ico"} and visits.count("/away") == 1


async def test_after_a_pause_the_model_is_told_and_need_not_ask_again(config):
    with serving(portal()) as other, serving(portal(f"<a href={other}>Partner</a>")) as url:
        going = [browser("navigate", url=url), browser("snapshot"), on("Partner", "click")]
        async with rig(going, config) as r:
            paused = await r.run(f"Ask the partner of {url} about 上海.")
        filling = [browser("snapshot"), on("textbox", "type", text="上海", submit=True)]
        async with rig([*going, *filling, browser("snapshot"), "Done."], config) as r:
            finished = await r.resume(paused.run_id, approved=True)
    assert (paused.status, finished.status) == ("paused", "done")
    told = ["was restarted" in each.text for each in r.returns()]
    assert told.index(True) == 2 and told.count(True) == 1
    assert "Total: 3400" in r.returns()[-1].text


async def test_a_browser_that_cannot_start_gets_one_line(config, tmp_path):
    chromium = tmp_path / "chromium"  # it fails as Chromium does for root, whoever runs the test
    chromium.write_text("#!/bin/sh\necho 'No usable sandbox!' >&2\nexit 1\n")
    chromium.chmod(0o755)
    config["mcpServers"]["browser"]["args"] = [
        "--headless",
        "--isolated",
        f"--executable-path={chromium}",
    ]
    async with vagus.Host.from_config(config) as host:
        text = (await host.call("browser__browser_snapshot"))["content"][0]["text"]
    assert "--no-sandbox" in text and "\n" not in text
