"""The pages for admins, and for one's own accounts, in Chromium."""

import pytest

from tests.support.mailboxes import mailboxes
from tests.support.pages import confirm, expect, press
from tests.support.site import Visitor, rules, site

pytestmark = [pytest.mark.full, pytest.mark.asyncio(loop_scope="module")]

TABS = ("people", "keys", "servers", "rules", "limits", "usage", "budgets")


async def take_token(page):
    token = await page.locator(".token pre").text_content()
    await page.keyboard.press("Escape")
    return token


async def test_keys_are_made_rotated_and_revoked_and_people_are_listed(tmp_path, console):
    async with site(tmp_path) as owner, console(owner, failures=True) as page:
        await page.goto("/#/admin/keys")
        await press(page, "Add a key")
        await page.get_by_label("Name").fill("ann")
        await page.get_by_label("Groups").first.fill("sales， staff")
        await page.get_by_role("button", name="Create").dblclick(delay=100)
        first = Visitor(owner.served, await take_token(page))
        assert (await first.get("me"))["groups"] == ["sales", "staff"]
        await confirm(page, "Rotate")
        second = Visitor(owner.served, await take_token(page))
        await first.get("me", 401)
        await second.get("tools")

        await page.get_by_role("link", name="People").click()
        await page.locator("tr", has_text="sales, staff").wait_for()
        await confirm(page, "Revoke")
        await second.get("me", 401)
        await page.get_by_role("button", name="Let in again").wait_for()

        await page.get_by_role("link", name="Keys").click()
        await press(page, "Add a key")
        await page.get_by_label("Name").fill("ann")
        await press(page, "Create")
        await page.get_by_label("It is for the same person").check()
        await press(page, "Create")
        await Visitor(owner.served, await take_token(page)).get("me")


async def test_a_rule_is_tried_before_it_holds_and_a_limit_and_a_server_follow(tmp_path, console):
    async with (
        site(tmp_path, policy=rules(wait="deny")) as owner,
        console(owner, failures=True) as page,
    ):
        ann = await owner.other("ann", "sales")
        for text in ("milk", "gin"):
            await ann.post("tools/notes__add", text=text)
        await page.goto("/#/admin/rules")
        await (
            page.locator("tr", has_text="notes__wait").get_by_text("In the config file").wait_for()
        )
        await press(page, "Add a rule")
        await page.get_by_role("textbox", name="Name").first.fill("notes__a*")
        await page.get_by_label("Decision").select_option("deny")
        await page.get_by_label("Who").fill("group:sales")
        await page.get_by_label("Only when").fill("args.text ==")
        await press(page, "Dry run")
        await page.get_by_text("The condition is not valid CEL").wait_for()
        await page.get_by_label("Only when").fill('args.text == "gin"')
        await press(page, "Dry run")
        await page.get_by_text("2 calls, 1 would be decided differently").wait_for()
        await ann.post("tools/notes__add", text="gin")
        await press(page, "Save")
        await page.locator("tr", has_text="group:sales").wait_for()
        await ann.post("tools/notes__add", 403, text="gin")
        await confirm(page, "Delete")
        await ann.post("tools/notes__add", text="gin")

        await page.get_by_role("link", name="Limits").click()
        await press(page, "Add a limit")
        await page.get_by_label("Rate").fill("1/day")
        await press(page, "Save")
        await page.locator("tr", has_text="1/day").wait_for()
        await ann.post("tools/notes__count")
        await ann.post("tools/notes__count", 429)

        await page.locator(".tabs").get_by_role("link", name="Servers").click()
        await press(page, "Add a server")
        await page.get_by_label("Name").fill("crm")
        await page.get_by_label("Address").fill(f"{owner.served.model.url}/mcp")
        await page.get_by_label("Other settings").fill('{"headers": {"X-Key": "hush-hush-hush"}}')
        await press(page, "Save")
        await press(page, "Edit")
        assert "hush" not in await page.get_by_label("Other settings").input_value()
        await press(page, "Save")
        await expect(page.get_by_role("dialog")).to_have_count(0)
        assert owner.served.host.config.servers["crm"].endpoint.headers["X-Key"] == "hush-hush-hush"
        await confirm(page, "Delete")
        assert "crm" not in owner.served.host.config.servers


async def test_usage_and_budgets_are_shown_and_an_auditor_can_change_nothing(tmp_path, console):
    async with site(tmp_path, lambda _: "Hello.") as owner:
        ann, cat = await owner.other("ann"), await owner.other("cat", "auditor")
        usage = (await ann.end(await ann.start()))["usage"]
        spent = f"{usage['input_tokens'] + usage['output_tokens']:,}"
        async with console(owner) as page:
            await page.goto("/#/admin/usage")
            cells = page.locator("tr", has_text="ann").locator("td")
            await expect(cells).to_have_text(["ann", "0", "0", "1", spent, "not known"])
            await page.get_by_role("link", name="Budgets").click()
            await press(page, "Add a budget")
            await page.get_by_label("Tokens").fill("1")
            await press(page, "Save")
            await page.locator(".spending", has_text="ann").get_by_text("used up").wait_for()
        refused = await ann.end(await ann.start())
        assert refused["coded"]["code"] == "budget_own"

        async with console(cat) as page:
            for tab in TABS:
                await page.goto(f"/#/admin/{tab}")
                await page.locator(f'.tabs [aria-current][href$="{tab}"]').wait_for()
                buttons = await page.locator("main button").all_text_contents()
                assert buttons == (["Try a rule"] if tab == "rules" else [])
        async with console(ann) as page:
            assert await page.get_by_role("link", name="Admin").count() == 0
            await page.goto("/#/admin/keys")
            await page.get_by_text("For admins and auditors").wait_for()


async def test_editing_a_budget_keeps_what_the_form_does_not_show(tmp_path, console):
    async with site(tmp_path) as owner, console(owner) as page:
        await owner.send("PUT", "admin/budgets/b", {"who": "group:x", "each": True, "tokens": 5})
        await page.goto("/#/admin/budgets")
        await press(page, "Edit")
        await page.get_by_label("Tokens").fill("7")
        await press(page, "Save")
        await page.get_by_text("7 tokens").wait_for()
        [saved] = (await owner.get("admin/budgets"))["budgets"]
        assert saved["budget"]["each"]


async def test_a_person_links_a_login_and_a_key_and_unlinks_one(tmp_path, console):
    async with mailboxes() as mail:
        crm = mail.entry("crm", "key", ownKey={"headers": {"X-Key": "{key}"}})
        config = {"mcpServers": {"mail": mail.entry(), "crm": crm}, "gateway": {"auth": "keys"}}
        async with site(tmp_path, **config) as owner:
            ann = await owner.other("ann")
            async with console(ann, others=[mail.url], failures=True) as page:
                await page.context.add_cookies([{"name": "login", "value": "ann", "url": mail.url}])
                await page.get_by_role("link", name="Servers").click()
                await page.locator(".server", has_text="mail").click()
                await page.get_by_role("link", name="Link your account").click()
                await press(page, "Link")
                await expect(
                    page.locator(".linked", has_text="mail").locator(".badge")
                ).to_have_text("linked")
                await press(page, "Enter your key")
                await page.get_by_label("Your key").fill("wrong-one")
                await press(page, "Save")
                await page.get_by_role("alert").get_by_text("401").wait_for()
                await page.get_by_label("Your key").fill("key-of-ann")
                await press(page, "Save")
                await expect(page.locator(".linked .badge")).to_have_text(["linked", "linked"])
                for tool in ("mail__inbox", "crm__inbox"):
                    assert (await ann.post(f"tools/{tool}"))["content"][0][
                        "text"
                    ] == "the inbox of ann"
                await confirm(page, "Unlink")
                await page.get_by_text("unlinked").wait_for()
