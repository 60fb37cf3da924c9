from tests.support.runs import desk, rig
from tests.support.scripted_model import call

UNDO = {
    "find_customer": {"tool": "echo", "arguments": {"id": "{result.id}", "why": "no {args.name}"}},
    "orders": {"tool": "desk__echo", "arguments": {"total": "{result.1.total}"}},
    "grow": {"tool": "echo", "arguments": {"id": "{result.missing}"}},
}
CALLS = [
    call("desk__find_customer", name="Alice"),
    call("desk__find_customer", name="Nobody"),
    call("desk__edit", text="x"),
    call("desk__grow"),
    call("desk__orders", customer="C-1042"),
]


async def undoings(r, run_id):
    journal = [entry.event for entry in await r.host.store.journal.read(run_id)]
    return [each.arguments for each in journal if each.type == "call_sent" and "undo" in each.id]


async def test_calls_are_undone_in_reverse_once_and_the_rest_is_listed(folder):
    async with rig([*CALLS, "ok"], {"mcpServers": {"desk": desk(folder, undo=UNDO)}}) as r:
        run_id = (await r.run(yes=True)).run_id
        await r.resume(run_id, undo=True)
        report = (await r.resume(run_id, undo=True)).answer
        assert await undoings(r, run_id) == [{"total": 125}, {"id": "C-1042", "why": "no Alice"}]
    assert report.startswith("There is nothing left to undo.")
    impossible = report.partition("Could not be undone:")[2]
    assert "desk__edit" in impossible and "{result.missing}" in impossible
    assert "Nobody" not in report


async def test_an_undoing_passes_the_guard_and_can_be_resumed(folder):
    rules = [
        {"tool": "desk__echo", "action": "ask"},
        {"tool": "desk__find_customer", "action": "allow"},
    ]
    config = {"mcpServers": {"desk": desk(folder, undo=UNDO)}, "policy": {"rules": rules}}
    async with rig([CALLS[0], "ok"], config) as r:
        run_id = (await r.run()).run_id
        assert (await r.resume(run_id, undo=True)).status == "paused"
        denied = await r.resume(run_id, False)
        assert denied.status == "failed" and not await undoings(r, run_id)
        assert (await r.resume(run_id, undo=True, yes=True)).answer.startswith("Undone")
