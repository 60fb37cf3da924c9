"""How long the console's pages take to appear, with 100,000 runs and as many calls in the store.

    python -m benchmarks.console

It needs Chromium and Playwright. Each time is from the change of address to the painted rows.
"""

import asyncio
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.async_api import async_playwright

from tests.support.site import site
from vagus.store.audit import Intent
from vagus.store.journal import RunRecord

RECORDS = 100_000
REPEATS = 7
PAGES = [
    ("runs", "a.line"),
    ("runs?status=failed", "a.line"),
    ("audit", ".record"),
    ("audit?tool=send_7&outcome=error", ".record"),
    ("audit?caller=nobody", ".empty"),
]
VISIT = """async ([page, mark]) => {
    const main = document.querySelector("main");
    main.replaceChildren();
    location.hash = `/${page}`;
    do await new Promise(requestAnimationFrame); while (!main.querySelector(mark));
}"""


async def fill(store):
    async def add(number):
        caller, status = f"user{number % 100}", "done" if number % 9 else "failed"
        await store.journal.create(RunRecord(caller=caller, title=f"Task {number}", status=status))
        intent = Intent(caller, "tool", f"crm__send_{number % 50}", {"to": number}, "allow", "")
        await store.audit.record_outcome(
            await store.audit.record_intent(intent), "ok" if number % 9 else "error"
        )

    for first in range(0, RECORDS, 1000):
        await asyncio.gather(*map(add, range(first, first + 1000)))


async def main(folder):
    async with site(folder) as user, async_playwright() as playwright:
        await fill(user.served.host.store)
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page()
        await page.goto(f"{user.served.url}/#token={user.token}")
        await page.wait_for_selector(".composer")
        times = {name: [] for name, _ in PAGES}
        for name, mark in PAGES * REPEATS:
            began = time.perf_counter()
            await page.evaluate(VISIT, [name, mark])
            times[name].append(time.perf_counter() - began)
        await browser.close()
    for name, seconds in times.items():
        print(f"{name:34} {statistics.median(seconds) * 1000:5.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["VAGUS_HOME"] = f"{home}/home"
        asyncio.run(main(Path(home)))
