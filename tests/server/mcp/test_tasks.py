"""Notifications of tasks. The conformance suite covers the rest of the extension."""

import asyncio

import pytest

from tests.support.gateway import ASKABLE, KEY

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_listener_hears_of_each_change_of_its_task(gateway):
    client = await gateway.client(capabilities=ASKABLE | {"extensions": {KEY + "tasks": {}}})
    id = (await client.call("new__confirm_delete"))["taskId"]
    wanted = {"taskIds": [id, "guess"]}
    listening = asyncio.create_task(client.send("subscriptions/listen", id=9, notifications=wanted))
    try:
        agreed = await client.hears("subscriptions/acknowledged")
        assert agreed["notifications"] == {"taskIds": [id]}
        asking = await client.hears("tasks")
        assert (asking["taskId"], list(asking["inputRequests"])) == (id, ["confirm"])
        await client.result("tasks/update", taskId=id, inputResponses={"confirm": {}})
        ended = await client.hears("tasks")
        assert (ended["status"], ended["result"]["content"][0]["text"]) == ("completed", "job done")
        assert ended["_meta"] == {KEY + "subscriptionId": 9}
    finally:
        listening.cancel()


async def test_listening_for_tasks_needs_the_extension(gateway):
    client = await gateway.client()
    refused = await client.send("subscriptions/listen", notifications={"taskIds": ["a"]})
    assert refused["error"]["code"] == -32021


async def test_a_tool_that_needs_a_task_still_serves_a_client_with_none(gateway):
    assert await (await gateway.client()).text("new__failing_job") == "It failed."
