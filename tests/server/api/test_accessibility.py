"""The console with no mouse, and as axe judges it."""

import pytest

from tests.support.pages import PHONE, expect, serious_findings, tab_to
from tests.support.scripted_model import call
from tests.support.site import rules, site
from vagus.macros.files import write_macro

pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]


async def choose(page, name):
    await tab_to(page, name)
    await page.keyboard.press("Enter")


async def test_the_keyboard_alone_signs_in_approves_calls_and_makes_a_key(tmp_path, console):
    script = [call("notes__add", text="milk"), "Noted."]
    async with site(tmp_path, script) as user, console(user, "/") as page:
        await page.get_by_label("Token or key").wait_for()
        assert await serious_findings(page) == []
        await tab_to(page, "Token or key")
        await page.keyboard.type(f"{user.token}\n")
        await expect(page.get_by_label("Message")).to_be_focused()
        await page.keyboard.type("Note milk\n")
        await page.locator(".question").wait_for()
        await choose(page, "Approve")
        await page.get_by_text("Noted.").wait_for()

        for name, mark in (("Servers", ".server"), ("notes", ".bench")):
            await choose(page, name)
            await page.locator(mark).wait_for()
        await tab_to(page, "text")
        await page.keyboard.type("tea")
        await page.keyboard.press("Control+Enter")
        await page.get_by_text("Added tea").wait_for()
        assert user.served.notes.read_text() == "milk\ntea\n"

        for name, mark in (("Admin", ".tabs"), ("Keys", ".empty"), ("Add a key", "dialog")):
            await choose(page, name)
            await page.locator(mark).wait_for()
        assert await serious_findings(page) == []
        await page.keyboard.type("ann\n")
        await page.locator(".token").wait_for()
        await page.keyboard.press("Escape")
        await expect(page.get_by_role("button", name="Add a key")).to_be_focused()


@pytest.mark.parametrize("looks", [{}, {"color_scheme": "dark", "locale": "zh-CN", **PHONE}])
async def test_axe_finds_nothing_serious_and_nothing_overflows(tmp_path, console, looks):
    write_macro("greet", 'def main(name: str = "Ada"):\n    return name\n')
    script = [call("notes__wait"), call("notes__count"), "**Done**.", call("notes__add", text="x")]
    async with site(tmp_path, script, policy=rules(wait="deny", count="allow")) as user:
        ann = await user.other("ann")
        done = (await ann.end(await ann.start()))["run_id"]
        paused = (await user.end(await user.start()))["run_id"]
        await user.post("schedules", name="daily", cron="@yearly", macro="greet")
        await user.send("PUT", "admin/budgets/a", {"who": "user:*", "period": "day", "tokens": 9})
        await user.send("PUT", "admin/limits/a", {"rate": "99/minute"})
        places = {
            "chat": ".opening",
            f"chat/{paused}": ".question",
            f"chat/{done}": ".reply strong",
            "approvals": ".question",
            "servers": ".server",
            "servers/notes": ".bench",
            "runs": "a.line",
            f"runs/{done}": ".timeline details",
            "macros": ".bench",
            "schedules": ".schedule",
            "audit": ".record",
            "accounts": ".empty",
        }
        for tab in ("people", "keys", "servers", "rules", "limits", "usage", "budgets"):
            places[f"admin/{tab}"] = f'.tabs [aria-current][href$="{tab}"]'
        findings = []
        async with console(user, **looks) as page:
            for place, mark in places.items():
                await page.goto(f"/#/{place}")
                await page.locator(f"main:not([aria-busy]) {mark}").first.wait_for()
                findings += await serious_findings(page)
                fits = "node => node.scrollWidth <= node.clientWidth"
                assert await page.locator("main").evaluate(fits), place
        assert findings == []
