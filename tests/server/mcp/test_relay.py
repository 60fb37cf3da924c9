"""Any client with any server, in both directions across the eras."""

import asyncio
import json

import pytest

from tests.support.gateway import ASKABLE, KEY, eventually, running, upstream

pytestmark = pytest.mark.asyncio(loop_scope="module")
each_client = pytest.mark.parametrize("era", ["new", "old"])
each_server = pytest.mark.parametrize("server", ["new", "old"])


@each_client
@each_server
async def test_clients_that_use_one_id_each_get_their_own_answer(gateway, era, server):
    clients = [await gateway.client(era) for _ in range(8)]
    responses = await asyncio.gather(
        *(
            each.send("tools/call", id=1, name=f"{server}__echo", arguments={"text": f"你好 {n}"})
            for n, each in enumerate(clients)
        )
    )
    assert [(each["id"], each["result"]["content"][0]["text"]) for each in responses] == [
        (1, f"你好 {n}") for n in range(8)
    ]


@each_client
@each_server
async def test_unknown_fields_and_meta_pass_both_ways(gateway, era, server):
    client = await gateway.client(era)
    result = await client.result(
        "tools/call", name=f"{server}__inspect_call", novel=1, _meta={"a/b": 2}
    )
    call = json.loads(result["content"][0]["text"])["call"]
    assert (call["novel"], call["_meta"]["a/b"]) == (1, 2)
    result = await client.call(f"{server}__echo")
    assert (result["novel"], result["_meta"]["mine"]) == (2, 1)
    assert era == "old" or result["resultType"] == "complete"


@each_client
@each_server
async def test_progress_and_logs_reach_only_the_client_that_called(gateway, era, server):
    client, other = await gateway.client(era), await gateway.client(era)
    async with other.listening():
        meta = {"progressToken": "p1", KEY + "logLevel": "info"}
        await client.result("tools/call", name=f"{server}__test_tool_with_progress", _meta=meta)
        assert await client.hears("progress") == {
            "progressToken": "p1",
            "progress": 0,
            "total": 100,
        }
        await client.result("tools/call", name=f"{server}__test_tool_with_logging", _meta=meta)
        assert (await client.hears("message"))["data"] == "Tool started"
        assert other.heard.empty()


@each_client
@each_server
async def test_questions_reach_the_client_and_answers_the_server(gateway, era, server):
    client = await gateway.client(era, answer=lambda asked: {"about": asked["method"]})
    for tool, method in (
        ("test_elicitation", "elicitation/create"),
        ("test_sampling", "sampling/createMessage"),
    ):
        assert method in await client.text(f"{server}__{tool}")
    assert "roots/list" in await client.text("new__test_input_required_result_list_roots")


@each_client
async def test_a_question_with_no_known_owner_goes_to_nobody(gateway, era, tmp_path):
    first, second = await gateway.client(era), await gateway.client(era)
    wait = {"arguments": {"until": str(tmp_path / "go")}, "_meta": {"progressToken": 1}}
    waiting = asyncio.create_task(first.result("tools/call", name="old__wait", **wait))
    await first.hears("progress")
    response = await second.send("tools/call", name="old__test_elicitation")
    (tmp_path / "go").touch()
    await waiting
    assert "no single caller" in response["error"]["message"]
    assert first.asked == second.asked == []


@each_client
@each_server
async def test_a_cancellation_reaches_the_server_under_its_own_id(era, server):
    async with running({"mcpServers": {"s": upstream(server)}}) as gateway:
        client = await gateway.client(era)
        calling = asyncio.create_task(
            client.send("tools/call", id=101, name="s__wait", _meta={"progressToken": 1})
        )
        await client.hears("progress")
        if era == "new":
            calling.cancel()
        else:
            await client.post({"method": "notifications/cancelled", "params": {"requestId": 101}})
            assert await calling is None

        async def cancelled_there():
            seen = await client.inspect("s")
            return seen["waiting"][0] in seen["cancelled"]

        await eventually(cancelled_there)


async def test_a_server_is_not_left_waiting_for_a_question_that_failed():
    async with running({"mcpServers": {"s": upstream("old")}}) as gateway:
        client = await gateway.client("old", answer=lambda _: {"code": -1, "message": "Rejected"})
        response = await client.send("tools/call", name="s__test_sampling")
        assert response["error"]["message"].startswith("Refused")


@each_client
@each_server
async def test_list_changes_and_resource_updates_reach_listeners(gateway, era, server):
    client, uri = await gateway.client(era), f"{server}+test://watched-resource"
    before = await client.names()
    async with client.listening(uri):
        await client.call(f"{server}__test_trigger_tool_change")
        await client.hears("tools/list_changed")
        assert len(await client.names()) == len(before) + 1
        await client.call(f"{server}__touch", text="test://static-text")
        await client.call(f"{server}__touch", text="test://watched-resource")
        assert (await client.hears("resources/updated"))["uri"] == uri


@each_client
async def test_every_page_of_every_server_is_listed_once(gateway, era):
    names = await (await gateway.client(era)).names()
    assert len(names) == len(set(names)) > 60
    assert {"new__regional", "old__regional"} <= set(names)
    assert "run_code" not in names
    assert "no tool" in await (await gateway.client(era)).text("run_code", code="1")


@each_client
async def test_one_uri_on_two_servers_is_listed_and_read_apart(gateway, era):
    client = await gateway.client(era)
    listed = {each["uri"] for each in (await client.result("resources/list"))["resources"]}
    for server in ("new", "old"):
        uri = f"{server}+test://static-text"
        assert uri in listed
        read = await client.result("resources/read", uri=uri)
        assert read["contents"][0]["text"] == f"Text from {server}."
    missing = await client.send("resources/read", uri="old+test://none")
    assert missing["error"]["code"] == (-32602 if era == "new" else -32002)


@each_client
async def test_with_only_functions_the_other_lists_are_empty(era):
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    async with running({}, tools=[add]) as gateway:
        client = await gateway.client(era)
        assert await client.names() == ["add"]
        assert await client.text("add", a=1, b=2) == "3"
        assert (await client.call("add", a="one"))["isError"]
        assert (await client.result("prompts/list"))["prompts"] == []
        assert (await client.result("resources/list"))["resources"] == []
        assert (await client.result("resources/templates/list"))["resourceTemplates"] == []


@pytest.mark.parametrize(
    ("revision", "kinds"),
    [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["text", "audio"]),
        ("2025-06-18", ["resource_link", "audio"]),
        ("2025-11-25", ["resource_link", "audio"]),
    ],
)
async def test_an_older_client_gets_only_what_its_revision_has(gateway, revision, kinds):
    client = await gateway.client(revision)
    assert client.greeting["protocolVersion"] == revision
    result = await client.call("new__modern")
    assert [block["type"] for block in result["content"]] == kinds
    assert "structuredContent" not in result


async def test_a_batch_is_answered_as_a_batch(gateway):
    client = await gateway.client("2025-03-26")
    call = {"method": "tools/call", "params": {"name": "old__echo", "arguments": {"text": "hi"}}}
    batch = [
        {"id": 1, "method": "ping"},
        {"method": "notifications/initialized"},
        {"id": 2, **call},
    ]
    assert [each["id"] for each in await (await client.post(batch)).json()] == [1, 2]


@each_client
async def test_a_task_is_followed_for_a_client_that_does_not_follow_it(gateway, era):
    assert await (await gateway.client(era)).text("new__slow_job") == "job done"


async def test_a_client_can_follow_a_task_itself(gateway):
    client = await gateway.client(capabilities=ASKABLE | {"extensions": {KEY + "tasks": {}}})
    id = (await client.call("new__slow_job"))["taskId"]
    task = await client.result("tasks/get", taskId=id)
    assert (task["taskId"], task["result"]["content"][0]["text"]) == (id, "job done")
    assert "error" in await client.send("tasks/get", taskId="guess")


@each_client
async def test_a_profile_is_served_at_its_own_path(gateway, era):
    client = await gateway.client(era, path="/mcp/small")
    assert await client.names() == ["old__echo"]
    assert (await client.call("new__echo"))["isError"]
    greeting = client.greeting if era == "old" else await client.result("server/discover")
    assert greeting["instructions"] == "Echo."
    assert (await gateway.http.post(f"{gateway.url}/mcp/other", json={})).status == 404


async def test_tool_search_stands_in_for_the_list():
    async with running({"mcpServers": {"s": upstream()}, "toolSearch": "on"}) as gateway:
        client = await gateway.client()
        assert await client.names() == ["call_tool", "search_tools"]
        inner = {"name": "s__echo", "arguments": {"text": "hi"}}
        result = await client.result("tools/call", name="call_tool", arguments=inner)
        assert result["content"][0]["text"] == "hi"
