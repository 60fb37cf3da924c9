"""The unruly server over Streamable HTTP (/mcp), HTTP+SSE (/sse) and WebSocket (/ws)."""

import asyncio
import json
import uuid
from contextlib import suppress

from aiohttp import web

from tests.support.unruly import NEWEST, Unruly, encoded

STREAM = {"Content-Type": "text/event-stream"}
MESSAGE = web.RequestKey("message", dict)
DROP = b"drop the connection"  # for the `raw` tool


class UnrulyWeb:
    """`intercept` sees each request first, and may return a response in the server's place."""

    def __init__(self, quirks):
        self.quirks = quirks
        self.messages = []
        self.requests = []
        self.sessions = {}
        self.intercept = None
        self.cut_off = asyncio.Event()  # a client closed the stream of an unanswered request
        self._stateless = self._session()
        self._work = set()
        self._rest = {}

    async def start(self, tls=None, port=0):
        self._runner = web.ServerRunner(
            web.Server(self._serve, handler_cancellation=True, access_log=None),
            shutdown_timeout=0.01,
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        return self

    async def stop(self):
        for task in self._work:
            task.cancel()
        if self._runner.addresses:
            await self._runner.cleanup()

    def _session(self):
        outbox = asyncio.Queue()
        return Unruly(self.quirks, self.messages.append, outbox.put_nowait), outbox

    def _handle(self, server, message, outbox):
        self._work.add(asyncio.create_task(server.handle(message, outbox.put_nowait)))

    async def _serve(self, request):
        self.requests.append(request)
        is_json = request.content_type == "application/json"
        request[MESSAGE] = json.loads(await request.content.read()) if is_json else {}
        if self.intercept and (response := await self.intercept(request)) is not None:
            return response
        match request.method, request.path.rstrip("/"):
            case _, "/mcp":
                return await self._streamable(request)
            case "GET", "/sse":
                name = uuid.uuid4().hex
                self.sessions[name] = _, outbox = self._session()
                target = self.quirks.get("endpoint", f"/messages?session={name}")
                return await self._stream(request, outbox, f"event: endpoint\ndata: {target}\n\n")
            case "POST", "/messages":
                server, outbox = self.sessions[request.query["session"]]
                self._handle(server, request[MESSAGE], outbox)
                return web.Response(status=202)
            case "GET", "/ws":
                return await self._websocket(request)
        return web.Response(status=405 if request.path == "/sse" else 404)

    async def _streamable(self, request):
        message, name = request[MESSAGE], request.headers.get("Mcp-Session-Id")
        if self.quirks.get("revision") == NEWEST:
            session = self._stateless
        elif message.get("method") == "initialize":
            name = uuid.uuid4().hex
            self.sessions[name] = session = self._session()
        elif name is None:  # as the official Python SDK 1.x does, it offers a useless session
            return web.Response(status=400, text="No session", headers={"Mcp-Session-Id": "x"})
        elif not (session := self.sessions.get(name)):
            return web.Response(status=self.quirks.get("expired", 404), text="Unknown session")

        if request.method == "DELETE":
            del self.sessions[name]
            return web.Response()
        if request.method == "GET":
            if resumed := request.headers.get("Last-Event-ID"):
                return await self._stream(request, self._rest.pop(resumed), answers=True)
            return await self._stream(request, session[1])
        outbox = asyncio.Queue()
        self._handle(session[0], message, outbox)
        headers = {"Mcp-Session-Id": name} if name else {}
        if "id" not in message or "method" not in message:
            return web.Response(status=202)
        if self.quirks.get("json"):
            body = await outbox.get()
            body = body if isinstance(body, bytes) else json.dumps(body, indent=2).encode()
            return web.Response(body=body, content_type="application/json", headers=headers)
        if self.quirks.get("polling") and message["method"] == "tools/call":
            self._rest["e1"] = outbox
            return web.Response(body=b"id: e1\nretry: 10\ndata:\n\n", headers=STREAM)
        return await self._stream(request, outbox, answers=True, headers=headers)

    async def _stream(self, request, outbox, first=": hello\n\n", *, answers=False, headers=None):
        response = web.StreamResponse(headers=STREAM | (headers or {}))
        await response.prepare(request)
        await response.write(first.encode())
        try:
            while (message := await outbox.get()) != DROP:
                event = b"event: message\r\ndata: " + encoded(message) + b"\r\n\r\n"
                size = self.quirks.get("chunk", len(event))
                for start in range(0, len(event), size):
                    await response.write(event[start : start + size])
                    await asyncio.sleep(0)
                if answers and isinstance(message, dict) and "method" not in message:
                    return response
        except asyncio.CancelledError:
            if answers and request[MESSAGE].get("method") == "tools/call":
                self.cut_off.set()
            raise
        request.transport.abort()
        return response

    async def _websocket(self, request):
        socket = web.WebSocketResponse(protocols=["mcp"], max_msg_size=0)
        await socket.prepare(request)
        server, outbox = self._session()

        async def write():
            with suppress(ConnectionError):
                while (message := await outbox.get()) != DROP:
                    await socket.send_frame(encoded(message), web.WSMsgType.TEXT)
                request.transport.abort()

        self._work.add(asyncio.create_task(write()))
        async for frame in socket:
            self._handle(server, json.loads(frame.data), outbox)
        return socket
