"""What the transports accept and refuse."""

import asyncio
import json
import random
import socket

import aiohttp
import pytest

from tests.support.gateway import KEY, NEWEST
from vagus import Host
from vagus.protocol.wire import messages
from vagus.server import http_connection
from vagus.server.listening import bind, serving
from vagus.server.mcp import outbox
from vagus.server.mcp.outbox import Outbox

pytestmark = pytest.mark.asyncio(loop_scope="module")
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "evil.example"}, 403),
        ({"Host": "localhost.evil.example"}, 403),
        ({"Host": "[bad"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:5173"}, 200),
        ({"Origin": "https://app.example"}, 200),
        ({"Content-Type": "text/plain"}, 415),
        ({"Mcp-Method": "tools/call"}, 400),
        ({"Mcp-Method": None}, 400),
        ({"MCP-Protocol-Version": "2025-11-25"}, 400),
    ],
)
async def test_headers_are_checked(gateway, headers, status):
    client = await gateway.client()
    await client.send("tools/list", headers=headers)
    assert client.response.status == status


async def test_only_an_allowed_page_passes_a_preflight(gateway):
    for origin, allowed in (("https://app.example", True), ("http://localhost:5173", False)):
        asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        response = await gateway.http.options(f"{gateway.url}/mcp", headers=asking)
        assert ("Access-Control-Allow-Origin" in response.headers) == allowed
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await gateway.http.ws_connect(f"{gateway.url}/ws", origin="https://evil.example")


@pytest.mark.parametrize(
    ("header", "status"), [("=?base64?5L2g5aW9?=", 200), ("other", 400), (None, 400)]
)
async def test_a_mirrored_argument_must_match(gateway, header, status):
    client = await gateway.client()
    call = {"name": "new__regional", "arguments": {"text": "你好"}}
    await client.send("tools/call", headers={"Mcp-Param-Text": header}, **call)
    assert client.response.status == status


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not valid JSON"),
        (b"5", 400, "not JSON-RPC"),
        (b"[" * 5000, 400, "nested deeper"),
        (b" " * (2**20 + 1), 413, "maxBodyBytes"),
        (b'{"id": 1, "method": "tools/list"}', 400, "initialize"),
    ],
    ids=range(5),
)
async def test_a_bad_body_is_refused_with_its_cause(gateway, body, status, cause):
    async def in_chunks():
        yield body

    response = await gateway.http.post(f"{gateway.url}/mcp", data=in_chunks(), headers=JSON)
    assert response.status == status
    assert cause in (await response.json())["error"]["message"]


@pytest.mark.parametrize("era", ["new", "old"])
async def test_no_shape_of_parameters_makes_it_fail(gateway, era):
    client, chance = await gateway.client(era), random.Random(1)
    values = [None, 1, True, "", "old__echo", "new__test_simple_prompt", [], [[]], {}, {"a": []}]
    keys = "arguments cursor level ref requestState inputResponses protocolVersion task".split()  # noqa: SIM905
    methods = ["tools/call", "prompts/get", "resources/read", "resources/subscribe", "tools/list"]
    methods += ["logging/setLevel", "completion/complete", "tasks/get", "initialize"]
    for _ in range(150):
        params = {key: chance.choice(values) for key in chance.sample(keys, 2)}
        params[chance.choice(["name", "name", "uri", "taskId"])] = chance.choice(values[3:6])
        response = await client.send(chance.choice(methods), **params)
        assert "The gateway failed" not in json.dumps(response), params


async def test_headers_without_end_are_refused(gateway):
    reader, writer = await asyncio.open_connection(*gateway.url[7:].split(":"))
    writer.write(b"POST /mcp HTTP/1.1\r\nLong: ")
    answer = asyncio.create_task(reader.readline())
    while not answer.done():
        writer.write(b"x" * 40_000)
        await asyncio.wait([answer], timeout=0.05)
    writer.close()
    assert b"400" in answer.result()


PING = b"POST /mcp HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n"


@pytest.mark.parametrize("said", [b"", PING[:30], PING, PING + b"{", PING + b"{}"])
async def test_a_client_that_falls_silent_is_let_go(gateway, monkeypatch, said):
    monkeypatch.setattr(http_connection, "IDLE_SECONDS", 0.05)
    reader, writer = await asyncio.open_connection(*gateway.url[7:].split(":"))
    writer.write(said)
    await asyncio.wait_for(reader.read(), 30)
    assert reader.at_eof()
    writer.close()


async def test_an_open_stream_is_not_idle(gateway, monkeypatch):
    monkeypatch.setattr(http_connection, "IDLE_SECONDS", 0.5)
    address = gateway.url[7:].split(":")
    with socket.create_connection(address) as streaming, socket.create_connection(address) as idle:
        streaming.sendall(b"GET /sse HTTP/1.1\r\n\r\n")
        assert await asyncio.to_thread(idle.recv, 1) == b""  # the time is up for both
        streaming.setblocking(False)
        with pytest.raises(BlockingIOError):
            while streaming.recv(1000):
                pass


async def test_requests_that_are_sent_together_are_all_answered(gateway):
    reader, writer = await asyncio.open_connection(*gateway.url[7:].split(":"))
    writer.write((PING + b"{}") * 3 + b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n")
    answers = await asyncio.wait_for(reader.read(), 30)
    writer.close()
    assert answers.count(b"HTTP/1.1 400") == 3 and answers.endswith(b"ok\n")


@pytest.mark.parametrize(
    ("old", "new", "closes"),
    [
        (b"", b"", False),
        (b"/mcp", b"/m%63p", False),
        (b"/mcp", b"/mcp?a=b", False),
        (b"\r\n\r\n", b"\r\nExpect: 100-continue\r\n\r\n", False),
        (b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n", True),
        (b"HTTP/1.1", b"HTTP/1.0", True),
        (b"\r\n\r\n", b"\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", False),
        (b"\r\n\r\n", b"\r\nConnection: Upgrade, close\r\nUpgrade: h2c\r\n\r\n", True),
    ],
)
async def test_a_post_is_answered_alike_however_it_is_sent(gateway, old, new, closes):
    reader, writer = await asyncio.open_connection(*gateway.url[7:].split(":"))
    async with asyncio.timeout(30):
        for head in (PING, PING.replace(old, new)):
            writer.write(head)
            if b"Expect" in head:
                assert b"100 Continue" in await reader.readuntil(b"\r\n\r\n")
            writer.write(b"{}")
            answer = await reader.readuntil(b"}}")
            assert answer.startswith(b"HTTP/1.1 400") and b"Begin with initialize" in answer
    assert (b"connection: close" in answer) == closes
    writer.close()


async def test_a_trailer_is_not_taken_for_a_header(gateway):
    head = PING.replace(b"Content-Length: 2", b"Transfer-Encoding: chunked")
    reader, writer = await asyncio.open_connection(*gateway.url[7:].split(":"))
    writer.write(head + b"2\r\n{}\r\n0\r\nContent-Type: text/plain\r\n\r\n")
    answer = await asyncio.wait_for(reader.readuntil(b"}}"), 30)
    writer.close()
    assert b"Begin with initialize" in answer


@pytest.mark.parametrize("together", [True, False])
async def test_a_client_that_leaves_is_missed_though_it_pipelined_a_request(together):
    begun, left = asyncio.Event(), asyncio.Event()

    async def app(scope, receive, transmit):
        await receive()
        begun.set()
        if (await receive())["type"] == "http.disconnect":
            left.set()

    config = Host({}, bundled=False).config
    with bind(config, "127.0.0.1", 0) as listener:
        async with serving(app, config, listener), asyncio.timeout(30):
            _, writer = await asyncio.open_connection(*listener.getsockname())
            writer.write((PING + b"{}") * (1 + together))
            await begun.wait()
            writer.write(PING + b"{}")
            writer.close()
            await left.wait()
    assert left.is_set()


async def test_a_client_that_takes_only_json_gets_no_stream(gateway):
    client = await gateway.client("old", headers={"Accept": "application/json"})
    await client.call("old__test_tool_with_logging")
    assert client.response.content_type == "application/json"


async def test_a_session_that_is_over_is_a_404(gateway):
    client = await gateway.client("old")
    assert (await gateway.http.delete(client.url, headers=client.headers)).status == 200
    await client.send("ping")
    assert client.response.status == 404


@pytest.mark.parametrize("door", ["http://{}/mcp", "http://{}/sse", "ws://{}/ws"])
async def test_each_transport_carries_calls_and_questions(gateway, door):
    config = {"mcpServers": {"g": {"url": door.format(gateway.url.removeprefix("http://"))}}}
    async with Host(config, bundled=False) as host:
        answer = {"action": "accept", "content": {"username": "ada"}}
        result = await host.call("g__new__test_elicitation", elicit=lambda *_: answer)
    assert "ada" in result["content"][0]["text"]


async def test_a_socket_outlives_a_bad_message(gateway):
    meta = {KEY + "protocolVersion": NEWEST, KEY + "clientCapabilities": {}}
    async with gateway.http.ws_connect(f"{gateway.url}/ws/small", protocols=["mcp"]) as socket:
        await socket.send_str("nonsense")
        assert (await socket.receive_json())["error"]["code"] == -32700
        await socket.send_json({"id": 0, "method": "tools/list", "params": {"_meta": meta}})
        assert len((await socket.receive_json())["result"]["tools"]) == 1


async def test_a_client_that_does_not_read_loses_reports_and_then_its_stream(monkeypatch):
    box, written = Outbox(), []
    report = messages.notification("notifications/progress", {"message": "x" * 10_000})
    for _ in range(1000):
        box.put(report)
    box.put(answer := messages.response(1, b"{}"))
    assert not box.has_room.is_set()

    async def write(message):
        written.append(message)
        if message == answer:
            monkeypatch.setattr(outbox, "STALL_SECONDS", 0)
            box.put(b"never taken")
        elif message != report:
            await asyncio.Future()

    await box.deliver(write)
    assert len(written) < 110
    assert answer in written
