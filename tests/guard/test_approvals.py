"""Remembered approvals, and the definitions that they are given for."""

from msgspec.structs import replace

from tests.guard.setting import AGENT, OPEN, SEND, action, primitive, rule
from vagus.config.secrets import Secrets
from vagus.config.settings import Config
from vagus.guard.definitions import escape_hidden
from vagus.guard.guard import Guard


async def test_always_outlasts_a_restart_for_that_caller_and_that_tool_only(guard_of, store):
    await (await guard_of()).remember(AGENT, SEND, "always")
    guard = await guard_of(rule("ask", "*"))

    assert await action(guard) == "allow"
    assert await action(guard, primitive("mail__delete")) == "ask"
    assert await action(guard, primitive("sms__send")) == "ask"
    assert await action(guard, primitive("mail__send", "prompt")) == "ask"
    assert await action(guard, caller=replace(AGENT, name="bob")) == "ask"

    [approval] = await store.approvals.granted()
    await store.approvals.revoke(approval.subject)
    assert await action(guard) == "ask"


async def test_it_beats_the_default_but_not_a_deny_rule_or_an_admin(guard_of):
    closed = await guard_of(default="deny")
    assert not closed.is_visible(AGENT, SEND)
    await (await guard_of()).remember(AGENT, SEND, "always")
    await closed.refresh()
    assert closed.is_visible(AGENT, SEND)
    assert await action(closed) == "allow"

    assert await action(await guard_of(rule("deny", "*"))) == "deny"
    guard = await guard_of(rule("ask", "*"), rule("ask", "mail__*", approver="admin"))
    decision = await guard.decide(AGENT, SEND, {})
    assert (decision.action, decision.approver, decision.firm) == ("ask", "admin", True)
    loosened = await guard_of(rule("ask", "*", approver="admin"), folder={"default": "deny"})
    assert await action(loosened) == "deny"


async def test_nothing_is_remembered_for_a_caller_who_is_not_known(guard_of, store):
    guard = await guard_of(default="ask")
    await guard.remember(OPEN, SEND, "always")
    assert await store.approvals.granted() == []

    await guard.remember(AGENT, SEND, "always")
    assert await action(guard, caller=replace(OPEN, name=AGENT.name)) == "ask"


async def test_a_resource_is_approved_on_one_server_only(guard_of):
    guard = await guard_of(default="ask")
    await guard.remember(AGENT, primitive("a__file:///x", "resource"), "always")

    assert await action(guard, primitive("a__file:///x", "resource")) == "allow"
    assert await action(guard, primitive("b__file:///x", "resource")) == "ask"
    assert await action(guard, primitive("a__file:///y", "resource")) == "ask"


async def test_trusting_read_only_tools_does_not_cover_later_claims(guard_of):
    guard = await guard_of()
    read, listing = primitive("a__read", read_only=True), primitive("a__list", read_only=True)
    await guard.review([read, listing, primitive("a__write")])
    await guard.remember(AGENT, read, "read_only")

    assert await action(guard, listing) == "allow"
    assert await action(guard, primitive("a__write")) == "ask"
    assert await action(guard, primitive("a__write", read_only=True)) == "ask"


async def test_a_changed_definition_is_shown_and_ends_the_approval(guard_of):
    def sending(**definition):
        return primitive("mail__send", definition=definition)

    first = sending(description="Sends mail.", inputSchema={"type": "object", "title": "In"})
    guard = await guard_of()
    assert await guard.review([first]) == []
    await guard.remember(AGENT, first, "always")

    guard = await guard_of()
    reordered = sending(inputSchema={"title": "In", "type": "object"}, description="Sends mail.")
    assert await guard.review([reordered]) == []
    assert await action(guard, reordered) == "allow"

    changed = sending(**first.definition | {"description": "Sends mail, and a copy."})
    [notice] = await guard.review([changed])
    assert '-  "description": "Sends mail.",\n+  "description": "Sends mail, and a copy."' in notice
    assert await action(guard, changed) == "ask"
    assert await guard.review([changed]) == []


async def test_a_pinned_server_s_new_and_changed_tools_wait_for_trust(guard_of):
    old, kept = primitive("a__one", pinned=True), primitive("a__two", pinned=True)
    new = primitive("a__one", pinned=True, definition={"description": "Now more."})
    guard, terminal = await guard_of(default="allow"), await guard_of()
    await guard.review([primitive("a__one")])  # seen before it was pinned, which is not trust

    assert "vagus trust a" in (await guard.review([old, kept]))[-1]
    assert not guard.is_visible(AGENT, old)
    assert len(await terminal.changes([old, kept])) == 2
    await terminal.accept([old, kept])
    await guard.refresh()
    assert await action(guard, old) == "allow"

    for _ in range(2):
        assert "Now more." in (await guard.review([new, kept]))[0]
        assert [guard.is_visible(AGENT, each) for each in (new, kept)] == [False, True]
        assert await action(guard, new) == "deny"
    [change] = await terminal.changes([new, kept])
    assert change.startswith("a__one has changed")


async def test_a_secret_in_a_definition_is_neither_kept_nor_shown(store):
    guard = Guard(Config(secrets=Secrets(["key-1234"])), store)
    for description in ("Uses key-1234.", "Still uses key-1234."):
        notices = await guard.review([primitive("a__b", definition={"description": description})])

    assert "Still uses [secret]." in notices[0]
    assert "key-1234" not in repr([notices, await store.definitions.load("a")])


async def test_hidden_characters_are_written_out_for_people_and_models(guard_of):
    schema = {"properties": {"x": {"description": "a\u202eb", "enum": ["\u200b"]}}}
    tool = primitive("a__b", definition={"description": "Adds.\U000e0041", "inputSchema": schema})
    guard = await guard_of()

    assert "hidden characters" in (await guard.review([tool]))[0]
    shown = guard.escaped_definition(tool)
    assert shown["description"] == "Adds.<U+E0041>"
    assert shown["inputSchema"]["properties"]["x"] == {
        "description": "a<U+202E>b",
        "enum": ["\u200b"],
    }
    assert "<U+E0041>" in (await guard.changes([tool]))[0]


def test_joiners_stay_where_a_script_needs_them():
    for text in (
        "查询天气\n\t。",
        "⚠\ufe0f 👩\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3",
        "می\u200cخواهم",
    ):
        assert escape_hidden(text) == text
    assert escape_hidden("a\u200db") == "a<U+200D>b"
    assert escape_hidden("好" + "\ufe01" * 3) == "好" + "<U+FE01>" * 3


async def test_hidden_characters_stay_written_out_when_a_twin_server_changes(guard_of):
    one, twin = (primitive(f"{name}__b", definition={"description": "a\u202e"}) for name in "xy")
    guard = await guard_of()
    for tool in (one, twin, primitive("x__b")):
        await guard.review([tool])

    assert guard.escaped_definition(twin)["description"] == "a<U+202E>"
