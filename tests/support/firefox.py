"""Debian's Firefox, driven by WebDriver BiDi. Playwright needs a build of its own."""

import asyncio
import json
from contextlib import asynccontextmanager
from itertools import count

import aiohttp

from tests.support.gateway import eventually

ENTER = "\ue007"
PREFERENCES = {"network.dns.disabled": True}  # it is to reach nothing but loopback


class Firefox:
    """One tab. `errors` has the uncaught exceptions of its pages."""

    def __init__(self, socket):
        self._socket, self._ids, self.errors, self.tab = socket, count(1), [], None

    async def send(self, method, **params):
        number = next(self._ids)
        await self._socket.send_json({"id": number, "method": method, "params": params})
        while (message := await self._socket.receive_json()).get("id") != number:
            if message.get("method") == "log.entryAdded" and message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    async def goto(self, url):
        await self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    async def reload(self):
        await self.send("browsingContext.reload", context=self.tab, wait="complete")

    async def find(self, selector, text=""):
        """Wait for an element that holds the text, scroll to it, and give its reference."""
        script = f"""(() => {{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const node = all.find((each) => each.textContent.includes({json.dumps(text)}));
            node?.scrollIntoView({{ block: "nearest" }});
            return node;
        }})()"""
        found = {}

        async def look():
            target = {"context": self.tab}
            reply = await self.send(
                "script.evaluate", expression=script, target=target, awaitPromise=False
            )
            found.update(reply.get("result", {}))
            return "sharedId" in found

        await eventually(look)
        return {"sharedId": found["sharedId"]}

    async def click(self, selector, text="", times=1):
        origin = {"type": "element", "element": await self.find(selector, text)}
        steps = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")] * times
        await self._act(
            "pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *steps]
        )

    async def type(self, selector, text):
        await self.click(selector)
        kinds = ("keyDown", "keyUp")
        await self._act("key", [{"type": kind, "value": key} for key in text for kind in kinds])

    async def _act(self, device, steps):
        actions = [{"type": device, "id": device, "actions": steps}]
        await self.send("input.performActions", context=self.tab, actions=actions)


@asynccontextmanager
async def firefox(profile):
    profile.mkdir()
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines), encoding="utf-8")
    flags = ("--headless", "--no-remote", "--remote-debugging-port=0", "--profile", profile)
    process = await asyncio.create_subprocess_exec("firefox-esr", *flags, "about:blank")
    try:
        announced = profile / "WebDriverBiDiServer.json"
        await eventually(lambda: announced.exists() and announced.stat().st_size)
        port = json.loads(announced.read_bytes())["ws_port"]
        async with (
            aiohttp.ClientSession() as http,
            http.ws_connect(f"ws://127.0.0.1:{port}/session") as socket,
        ):
            browser = Firefox(socket)
            await browser.send("session.new", capabilities={})
            await browser.send("session.subscribe", events=["log.entryAdded"])
            browser.tab = (await browser.send("browsingContext.create", type="tab"))["context"]
            yield browser
    finally:
        process.terminate()
        await process.wait()
