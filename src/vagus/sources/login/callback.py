"""Gets the browser's way back from a login: at a port on loopback, or pasted by the user."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import parse_qs

from aiohttp import web

from vagus.sources.login.bearer import Visit
from vagus.wire.failures import NotSent
from vagus.wire.waiting import first_of

LOGIN_SECONDS = 600


class Callback:
    def __init__(self) -> None:
        self.port = 0
        self._state: str | None = None
        self._arrival: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def wait(self, visit: Visit, url: str, state: str) -> str:
        """Send the user to the URL. Returns the address that they came back to."""
        self._state = state
        visiting = asyncio.ensure_future(visit(url))
        try:
            async with asyncio.timeout(LOGIN_SECONDS):
                await first_of(visiting, self._arrival)
                pasted = visiting.result() if visiting.done() else None
                if pasted and not self._is_ours(pasted):
                    raise NotSent(
                        "that is not the address that this login ended at. Log in again, and "
                        'paste the whole address, which holds "code=" and "state=".'
                    )
                return pasted or await self._arrival
        except TimeoutError:
            raise NotSent(f"the login was not finished in {LOGIN_SECONDS // 60} minutes.") from None
        finally:
            visiting.cancel()
            await asyncio.gather(visiting, return_exceptions=True)

    async def receive(self, request: web.BaseRequest) -> web.Response:
        if self._arrival.done() or not self._is_ours(request.raw_path):
            return web.Response(status=404)
        self._arrival.set_result(f"http://127.0.0.1:{self.port}{request.raw_path}")
        return web.Response(text="You can close this tab, and go back to Vagus.")

    def _is_ours(self, url: str) -> bool:
        return parse_qs(url.partition("?")[2].partition("#")[0]).get("state") == [self._state]


@asynccontextmanager
async def listening(port: int) -> AsyncIterator[Callback]:
    callback = Callback()
    runner = web.ServerRunner(web.Server(callback.receive, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError:
            raise NotSent(f'port {port} is in use. Free it, or change "callbackPort".') from None
        callback.port = runner.addresses[0][1]
        yield callback
    finally:
        await runner.cleanup()
