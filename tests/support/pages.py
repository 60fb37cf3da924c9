"""What the tests of the console do in a browser."""

from tests.support.programs import PROGRAMS

AXE = PROGRAMS / "console/node_modules/axe-core/axe.min.js"
PHONE = {"viewport": {"width": 360, "height": 700}}
WAIT_MS = 60_000


def expect(locator):
    from playwright.async_api import expect

    expect.set_options(timeout=WAIT_MS)
    return expect(locator)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).last.click()


async def sign_in(page, token):
    await page.get_by_label("Token or key").fill(token)
    await press(page, "Sign in")


async def confirm(page, name):
    """Press a button, and then the one of the same name in the dialog that it opens."""
    await press(page, name)
    await page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()
    await expect(page.locator("dialog form")).to_have_count(0)


async def serious_findings(page):
    """What axe holds against the page as it is now."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE.read_text(encoding="utf-8") + ";0")
    violations = (await page.evaluate("axe.run({ resultTypes: ['violations'] })"))["violations"]
    return [
        (page.url, each["id"], node["html"][:150], node["failureSummary"][:250])
        for each in violations
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"][:2]
    ]


async def tab_to(page, name):
    """Press Tab until the control with this label or text has the focus."""
    named = """name => {
        const node = document.activeElement;
        const texts = [node.ariaLabel, node.labels?.[0]?.innerText, node.innerText];
        const isControl = node.matches("a, button, input, select, textarea, summary");
        return isControl && texts.some((text) => text?.trim().startsWith(name));
    }"""
    for _ in range(100):
        await page.keyboard.press("Tab")
        if await page.evaluate(named, name):
            return
    raise AssertionError(f"The keyboard does not reach {name}.")
