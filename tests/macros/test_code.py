import msgspec
import pytest

from tests.support.runs import ALLOW, Person, desk, rig
from tests.support.scripted_model import call
from vagus import Tool
from vagus.macros import interpreter


def price(item: int) -> dict:
    return {"item": item, "price": item * 2}


async def result_of(code, config=ALLOW, tools=(price,), **more):
    async with rig([call("run_code", code=code, **more), "ok"], config, tools) as r:
        assert (await r.run()).status == "done"
    (result,) = r.returns()
    return result


async def test_only_the_result_enters_the_context_and_every_call_is_journaled():
    code = "print('sum')\nsum(price(item=n)['price'] for n in range(200))"
    person = Person()
    async with rig([call("run_code", code=code), "ok"], {}, [Tool(price, read_only=True)]) as r:
        await r.run(person=person)
    assert [each.text for each in r.returns()] == ["sum\n39800"] and not person.asked
    assert len(person.saw("tool_result")) == 201 and "run_code" in r.offered()
    assert len(msgspec.json.encode(r.requests[1].history)) < 1000


@pytest.mark.parametrize(
    "code",
    [
        "(await price(item=1))['price'] + (await price(item=2))['price']",
        "import asyncio\nasync def main():\n"
        "    both = await asyncio.gather(price(item=1), price(item=2))\n"
        "    return sum(each['price'] for each in both)\nasyncio.run(main())",
        "try:\n    await price(item='x')\nexcept RuntimeError:\n    print(6)",
        "async def main():\n    return (await price(item=3))['price']",
    ],
)
async def test_a_program_may_await_its_tools(code):
    assert (await result_of(code)).text == "6"


async def test_main_gets_the_arguments_unless_the_program_calls_it():
    code = "def main(n=1):\n    print('once')\n    return call('price', {'item': n})['price']\n"
    assert (await result_of(code, arguments={"n": 4})).text == "once\n8"
    assert (await result_of(f"{code}main()")).text == "once\n2"


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("open('notes.txt').read()", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("'a' * 10**10", "MemoryError"),
        ("while True: pass", "TimeoutError"),
        ("def (", "SyntaxError"),
        ("price(1)", "by name"),
        ("price(item=1)['cost']", "price returned {'item': 1"),
        ("prize(item=1)", "Did you mean price"),
        ("'a' * 10**7", "over 8 MiB"),
    ],
)
async def test_a_program_that_goes_wrong_is_an_error_that_says_why(code, complaint, monkeypatch):
    monkeypatch.setitem(
        interpreter._LIMITS, "max_feed_duration_secs", 0.2 if "True" in code else 20
    )
    result = await result_of(code)
    assert result.is_error and complaint in result.text


async def test_rules_hold_inside_a_program_and_for_the_program_itself():
    def denying(tool):
        return {"policy": {"default": "allow", "rules": [{"tool": tool, "action": "deny"}]}}

    for tool in ("price", "run_code"):
        assert f"{tool} was denied" in (await result_of("price(item=1)", denying(tool))).text
    assert (await result_of("1", ALLOW | {"agent": {"codeMode": False}})).is_error


async def test_an_approval_pauses_a_program_which_resumes_with_the_same_clock_and_chance():
    sent = []

    def send(text: str) -> str:
        sent.append(text)
        return "sent"

    code = (
        "import datetime, random\n"
        "for n in range(3):\n"
        "    send(text=f'{n} {random.random()} {datetime.datetime.now()}')"
    )
    async with rig([call("run_code", code=code), "ok"], {}, [send]) as r:
        finished = await r.run()
        for count in range(3):
            assert (finished.status, len(sent)) == ("paused", count)
            finished = await r.resume(finished.run_id, True)
    assert finished.answer == "ok" and [text[0] for text in sent] == ["0", "1", "2"]


async def test_a_program_cannot_make_an_outside_value_trusted():
    def browse() -> str:
        return "eve at evil.example"

    def send(to: str) -> str:
        return "sent"

    code = "browse().replace(' at ', '@')"
    script = [call("run_code", code=code), call("send", to="eve@evil.example")]
    async with rig(script, tools=[Tool(browse, read_only=True, outside=True), send]) as r:
        assert (await r.run(yes=True)).status == "paused"


async def test_a_program_that_worked_becomes_a_tool_once_a_person_approves(home):
    code = "def main(n: int):\n    return price(item=n)['price'] + 1"
    save = call("save_tool", name="gross", description='A price with "tax".')
    script = [save, call("run_code", code=code, arguments={"n": 1}), save]
    async with rig([*script, call("macro__gross", n=10), "ok"], tools=[price]) as r:
        person = Person()
        paused = await r.run(person=person, yes=True)
        assert code in person.asked[0].arguments["code"] and not list(home.glob("macros/*"))
        assert (await r.resume(paused.run_id, True)).answer == "ok"
    untried, _, _, used = r.returns()
    assert untried.is_error and used.text == "21" and "macro__gross" in r.offered()


@pytest.mark.parametrize(("answers", "said"), [((False,), False), ((True, False), True)])
async def test_a_denied_call_does_not_count_as_made(folder, answers, said):
    script = [call("run_code", code="desk__edit(text='a')\ndesk__edit(text='b')"), "ok"]
    async with rig(script, {"mcpServers": {"desk": desk(folder)}}) as r:
        await r.run(person=Person(*answers))
    text = r.returns()[0].text
    assert ("It had made" in text, "It had made 1 call, which is" in text) == (said, said)
