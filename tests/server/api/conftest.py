import shutil
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def chromium():
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        path = shutil.which("chromium")
        async with await playwright.chromium.launch(executable_path=path, args=flags) as browser:
            yield browser


@pytest.fixture
def console(chromium):
    """Opens a page. It must log no error, and must ask for nothing from another origin.

    With `failures`, its requests may be refused or go unanswered.
    """

    @asynccontextmanager
    async def opened(visitor, place=None, others=(), *, failures=False, **options):
        url, problems = visitor.served.url, []
        async with await chromium.new_context(base_url=url, **options) as context:
            page = await context.new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", problems.append)
            page.on("console", lambda said: said.type == "error" and problems.append(said.text))
            known = (url, "data:", "blob:", *others)
            page.on("request", lambda sent: sent.url.startswith(known) or problems.append(sent.url))
            await page.goto(place or f"/#token={visitor.token}")
            if place is None:
                await page.locator("nav").wait_for()
            yield page
            if failures:
                problems = [it for it in problems if "Failed to load resource" not in str(it)]
            assert problems == []

    return opened
