"""How long the console's pages and a long chat take to appear, and how far a stream lags.

    python -m benchmarks.console [--records 100000] [--events 1000]

It needs Chromium and Playwright. Each time is from the change of address to the painted content.
The store holds `records` runs and as many calls. The chat has `events` events besides `text`
events, so each is a message, a whole reply or a step of a call. A reply is then streamed into
it, and each word's lag is from the model's writing it to the frame that shows it.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import msgspec
from playwright.async_api import async_playwright

from tests.support.scripted_model import DONE, Chunks, call, delta
from tests.support.site import site
from vagus.events import Event
from vagus.store.audit import Intent
from vagus.store.journal import RunRecord

WORDS = 1000  # of the streamed reply
WORD_SECONDS = 0.01
ANSWER = """## Findings

The **total** is `42`, as [the notes](https://example.com) say. 其中北京占三成。

| City | Sales |
|---|--:|
| Oslo | 12 |
| Lima | 30 |

- One thing to check
- And another
"""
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

WATCH = """async last => {
    const [lags, frames] = [[], []];
    let seen = 0, before = performance.now();
    while (!document.querySelector(".reply:last-child")?.textContent.includes(last)) {
        await new Promise(requestAnimationFrame);
        const text = document.querySelector(".reply:last-child")?.textContent ?? "";
        const written = text.match(/\\d{13}/g) ?? [];
        for (; seen < written.length; seen++) lags.push(Date.now() - written[seen]);
        if (seen) frames.push(performance.now() - before);
        before = performance.now();
    }
    return [lags, frames];
}"""


def note(number: int) -> str:
    """Give one note."""
    return f"Note {number}: " + "some words " * 40


def script(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return Chunks([delta(content=ANSWER), delta("stop"), DONE])
    return Chunks(words()) if last["content"] == "Stream." else call("note", number=1)


def words():
    for number in range(1, WORDS + 1):
        time.sleep(WORD_SECONDS)
        yield delta(content=f"**{time.time() * 1000:.0f}**" + (" " if number % 50 else "\n\n"))
    yield from (delta(content="The end."), delta("stop"), DONE)


async def long_chat(user, length):
    """Take one real turn, and repeat it in the journal. Give the run's id and its turns."""
    journal = user.served.host.store.journal
    await user.end(run_id := await user.start("What do the notes say?"))
    turn = [each.event for each in await journal.read(run_id) if each.event.type != "text"]
    turns = -(-length // len(turn))
    for number in range(1, turns):
        renamed = msgspec.json.encode(turn).replace(b'"call_1"', b'"again_%d"' % number)
        await journal.append(run_id, msgspec.json.decode(renamed, type=list[Event]))
    return run_id, turns


async def fill(store, records):
    async def add(number):
        caller, status = f"user{number % 100}", "done" if number % 9 else "failed"
        await store.journal.create(RunRecord(caller=caller, title=f"Task {number}", status=status))
        intent = Intent(caller, "tool", f"crm__send_{number % 50}", {"to": number}, "allow", "")
        await store.audit.record_outcome(
            await store.audit.record_intent(intent), "ok" if number % 9 else "error"
        )

    for first in range(0, records, 1000):
        await asyncio.gather(*map(add, range(first, min(first + 1000, records))))


async def main(folder, records, events):
    async with (
        site(folder, script, [note], policy={"default": "allow"}) as user,
        async_playwright() as playwright,
    ):
        await fill(user.served.host.store, records)
        run_id, turns = await long_chat(user, events)
        chat = f"chat/{run_id}"
        pages = [*PAGES, ("chat/all", ".listed"), (chat, ".reply:last-child table")]
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page()
        await page.goto(f"{user.served.url}/#token={user.token}")
        await page.wait_for_selector(".composer")
        times = {name: [] for name, _ in pages}
        for name, mark in pages * REPEATS:
            began = time.perf_counter()
            await page.evaluate(VISIT, [name, mark])
            times[name].append(time.perf_counter() - began)
        assert await page.locator(".reply table").count() == turns
        await page.get_by_label("Message").fill("Stream.")
        await page.get_by_label("Message").press("Enter")
        lags, frames = await page.evaluate(WATCH, "The end.")
        await browser.close()
    times[f"a chat of {events:,} events"] = times.pop(chat)
    for name, seconds in times.items():
        print(f"{name:34} {statistics.median(seconds) * 1000:5.0f} ms")
    for name, values in ((f"lag of {len(lags):,} streamed words", lags), ("frames", frames)):
        median, slow = statistics.median(values), statistics.quantiles(values, n=100)[-1]
        print(f"{name:34} {median:5.0f} ms, and {slow:.0f} ms at the 99th percentile")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["VAGUS_HOME"] = f"{home}/home"
        asyncio.run(main(Path(home), options.records, options.events))
