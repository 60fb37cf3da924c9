from itertools import permutations

import msgspec
import pytest
from msgspec.structs import replace

from tests.guard.setting import AGENT, DIRECT, OPEN, SEND, action, config_of, primitive, rule
from tests.support.command import write_config
from vagus import Host
from vagus.config.sections import Profile
from vagus.errors import ConfigError
from vagus.guard.taint import TaintTracker


async def test_deny_beats_ask_beats_allow_in_any_order(guard_of):
    rules = [rule("allow", "mail__send"), rule("ask", "mail__*"), rule("deny", "*__send")]
    flagged = replace(AGENT, allow=("*",))
    for count, expected in enumerate(("allow", "ask", "deny"), 1):
        for order in permutations(rules[:count]):
            guard = await guard_of(*order, default="deny")
            assert await action(guard) == await action(guard, caller=flagged) == expected


async def test_with_no_default_the_route_decides(guard_of):
    guard = await guard_of()
    fetching = {"inputSchema": {"properties": {"url": {}}}}
    for what, expected in [
        (primitive("a__write", trusted=True), ["ask", "allow", "allow"]),
        (primitive("a__read", read_only=True, trusted=True), ["allow", "allow", "allow"]),
        (primitive("a__claims", read_only=True), ["ask", "allow", "allow"]),
        (primitive("files__write", bundled=True), ["ask", "allow", "deny"]),
        (primitive("files__read", bundled=True, read_only=True), ["allow", "allow", "allow"]),
        (
            primitive("web__get", bundled=True, read_only=True, definition=fetching),
            ["allow", "allow", "deny"],
        ),
    ]:
        assert [await action(guard, what, caller=c) for c in (AGENT, DIRECT, OPEN)] == expected


async def test_a_question_names_the_flag_that_would_permit_the_call(guard_of):
    guard = await guard_of()
    assert "--allow mail__send" in (await guard.decide(AGENT, SEND, {})).reason
    assert await action(guard, caller=replace(AGENT, allow=("mail__*",))) == "allow"


@pytest.mark.parametrize(
    ("when", "arguments", "expected"),
    [
        ("!args.to.all(a, a.endsWith('@x.org'))", {"to": ["a@x.org"]}, "allow"),
        ("!args.to.all(a, a.endsWith('@x.org'))", {"to": ["a@x.org", "b@y.org"]}, "ask"),
        ("!args.to.all(a, a.endsWith('@x.org'))", {"to": "b@y.org"}, "deny"),
        ("args.amount > 100", {"amount": 100.5}, "ask"),
        ("args.amount > 100", {"amount": "7"}, "deny"),
        ("args.amount > 100", {"amount": None}, "deny"),
        ("args.amount > 100", {}, "deny"),
        ("has(args.amount) && args.amount > 100", {}, "allow"),
        ("args.amount", {"amount": 0}, "deny"),
        ("args.sql.lowerAscii().contains('drop')", {"sql": "DROP 表"}, "ask"),
        ("caller.name == 'user' && name == 'send' && server == 'mail'", {}, "ask"),
        ("'admin' in caller.groups", {}, "allow"),
    ],
)
async def test_a_condition_that_fails_or_gives_no_boolean_denies(
    guard_of, when, arguments, expected
):
    guard = await guard_of(rule("ask", "mail__send", when=when), default="allow")
    assert await action(guard, arguments=arguments) == expected
    assert guard.is_visible(AGENT, SEND)


async def test_who_names_users_and_groups(guard_of):
    guard = await guard_of(rule("deny", "*", who=["group:intern*", "user:bob", "eve", "key:ci"]))
    for name, groups, shown in [
        ("ann", ("ops",), True),
        ("ann", ("ops", "interns"), False),
        ("interns", (), True),
        ("ann", ("bob",), True),
        *((name, (), False) for name in ("bob", "eve", "ci")),
    ]:
        caller = replace(DIRECT, name=name, groups=groups)
        assert guard.is_visible(caller, SEND) is shown
        assert await action(guard, caller=caller) == ("allow" if shown else "deny")


async def test_a_rule_for_a_whole_server_covers_its_resources_and_prompts(guard_of):
    guard = await guard_of(
        rule("deny", "crm__*"),
        rule("deny", "docs__*", when="args.id == 1"),
        rule("ask", prompt="docs__*"),
    )
    assert await action(guard, primitive("crm__crm://1", "resource")) == "deny"
    assert await action(guard, primitive("crm__greet", "prompt")) == "deny"
    assert await action(guard, primitive("docs__crm://1", "resource")) == "allow"
    assert await action(guard, primitive("docs__greet", "prompt")) == "ask"


@pytest.mark.parametrize(
    "path", ["secret/a", "public/../secret/a", "public/%2e%2e/secret/a", "%73ecret/a", "/secret/a"]
)
async def test_another_spelling_of_a_uri_gains_nothing(guard_of, path):
    resource = primitive(f"fs__file:///{path}", "resource")
    denying = await guard_of(rule("deny", resource="file:///secret/*"))
    allowing = await guard_of(rule("allow", resource="fs__file:///public/*"), default="deny")

    assert await action(denying, resource) == await action(allowing, resource) == "deny"
    public = primitive("fs__file:///public/a", "resource")
    assert await action(denying, public) == await action(allowing, public) == "allow"


async def test_an_ordering_rule_holds_until_the_other_tool_has_succeeded(guard_of):
    guard = await guard_of(rule("deny", "shop__pay", unlessAfter=["shop__login"]), default="allow")
    pay, login, taint = primitive("shop__pay"), primitive("shop__login"), TaintTracker()

    taint.observed(login, {}, {}, False)
    assert "shop__login must succeed first" in (await guard.decide(AGENT, pay, {}, taint)).reason
    assert guard.is_visible(AGENT, pay)
    assert await action(guard, pay, caller=DIRECT) == "allow"  # it is in no run
    taint.observed(login, {}, {}, True)
    assert await action(guard, pay, taint=taint) == "allow"


@pytest.mark.parametrize("users", ["allow", "ask", "deny"])
@pytest.mark.parametrize("folders", ["allow", "ask", "deny"])
async def test_a_folder_can_only_tighten(guard_of, users, folders):
    expected = max(users, folders, key=["allow", "ask", "deny"].index)
    for folder in ({"default": folders}, {"rules": [rule(folders, "*")]}):
        for guard in (
            await guard_of(default=users, folder=folder),
            await guard_of(rule(users, "*"), folder=folder),
        ):
            assert await action(guard) == expected
            assert guard.is_visible(AGENT, SEND) is (expected != "deny")


async def test_a_tool_must_be_in_every_profile(guard_of):
    guard = await guard_of(default="allow")
    caller = replace(AGENT, profiles=(Profile(servers=("mail",)), Profile(tools=("*__send",))))
    for name, shown in (("mail__send", True), ("mail__list", False), ("sms__send", False)):
        assert guard.is_visible(caller, primitive(name)) is shown
        assert await action(guard, primitive(name), caller=caller) == ("allow" if shown else "deny")


async def test_a_bundled_tool_can_insist_on_a_question(guard_of):
    insisting = {"_meta": {"vagus/ask": "It has no sandbox."}}
    shell = primitive("shell__run", bundled=True, definition=insisting)
    guard = await guard_of(rule("allow", "*"))
    await guard.remember(AGENT, shell, "always")

    assert (await guard.decide(AGENT, shell, {})).reason == "It has no sandbox."
    assert await action(await guard_of(rule("deny", "*")), shell) == "deny"


async def test_a_rule_that_matches_no_tool_draws_a_warning(guard_of):
    guard = await guard_of(
        rule("deny", "send"),
        rule("deny", "Mail__Send"),
        rule("deny", "mail__*", unlessAfter=["mail__login"]),
        rule("deny", resource="file:///*"),
    )
    first, second, third = guard.unmatched_rule_warnings([SEND])
    assert first == 'policy.rules[0]: "send" matches no tool. Did you mean "mail__send"?'
    assert 'Did you mean "mail__send"?' in second
    assert "mail__login" in third


@pytest.mark.parametrize(
    "wrong",
    [
        {"rules": [rule("allow", "*", when="args.a ==")]},
        {"rules": [rule("allow", "*", when="")]},
        {"rules": [rule("allow", "*", when="(" * 1500 + "true" + ")" * 1500)]},
        {"limits": [{"rate": "often"}]},
        {"limits": [{"rate": "0/minute"}]},
    ],
)
async def test_a_wrong_policy_does_not_start_and_on_reload_the_old_one_stays(tmp_path, wrong):
    def act() -> str:
        return "Done."

    path = write_config(tmp_path, policy={"default": "deny"})
    async with Host(path, tools=[act]) as host:
        write_config(tmp_path, policy=wrong)
        with pytest.raises(ConfigError, match=r"vagus\.json:1: policy\.\w+\[0\]"):
            Host(path)
        with pytest.raises(ConfigError):
            await host.reload()
        assert (await host.call("act"))["isError"]


@pytest.mark.parametrize(
    "wrong",
    [
        rule("deny"),
        rule("deny", ""),
        rule("deny", "a", prompt="b"),
        rule("deny", "*", who=["groups:interns"]),
        rule("allow", "*", unlessAfter=["a"]),
        rule("allow", "*", approver="admin"),
        rule("deny", "*", provenance=False),
    ],
)
def test_a_rule_that_could_not_do_what_it_says_is_refused(wrong):
    with pytest.raises(msgspec.ValidationError):
        config_of(wrong)
