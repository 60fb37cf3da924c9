import pytest

from vagus import Answer, Host
from vagus.guard.caller import Caller
from vagus.hub.hooks import CallDenied, CallHook
from vagus.store.calls import Filter

NO_BOSS = {"policy": {"rules": [{"tool": "send", "when": "args.to == 'boss'", "action": "deny"}]}}


def send(to: str) -> str:
    return f"Sent to {to}."


class Hook(CallHook):
    def __init__(self, before=lambda _: None):
        self.before, self.outcomes = before, []

    async def before_call(self, call):
        return self.before(call)

    async def after_call(self, call, outcome):
        self.outcomes.append((call.name, call.arguments, outcome.status))


def deny(call):
    if call.arguments["to"] == "ann":
        raise CallDenied("Not to Ann.")


@pytest.mark.parametrize(
    ("before", "status", "text"),
    [
        (lambda _: None, "ok", "Sent to ann."),
        (lambda _: {"to": "bob"}, "ok", "Sent to bob."),
        (lambda _: {"to": 7}, "invalid", "to"),
        (lambda _: {"to": "boss"}, "denied", "policy.rules[0]"),
        (deny, "denied", "by a hook: Not to Ann."),
        (lambda _: 1 / 0, "denied", "ZeroDivisionError"),
    ],
)
async def test_a_hook_edits_or_denies_and_never_overrules_the_guard(before, status, text):
    async with Host(NO_BOSS, tools=[send]) as host:
        host.hub.hooks.append(hook := Hook(before))
        assert text in (await host.call("send", {"to": "ann"}))["content"][0]["text"]
        [audited] = await host.store.audit.page(Filter(), before=None, limit=5)
    assert hook.outcomes == [("send", audited.arguments, status)]
    assert audited.outcome == status


async def test_arguments_that_the_user_edits_pass_the_hooks_too():
    async with Host({"policy": {"default": "ask"}}, tools=[send]) as host:
        host.hub.hooks.append(Hook(deny))
        edit = Answer(True, arguments={"to": "ann"})
        result = await host.call("send", {"to": "bob"}, approve=lambda _: edit)
    assert "Not to Ann." in result["content"][0]["text"]


async def test_hooks_hold_for_every_caller_and_cannot_lose_a_result(caplog):
    class Broken(Hook):
        async def after_call(self, call, outcome):
            raise RuntimeError("broken")

    async with Host({}, tools=[send]) as host:
        host.hub.hooks.append(Broken(deny))
        async with host.hub_for(ada := Caller(name="ada")) as hub:
            assert (await hub.call(ada, "send", {"to": "ann"})).status == "denied"
            assert (await hub.call(ada, "send", {"to": "bob"})).status == "ok"
    assert "A hook failed after send." in caplog.text
