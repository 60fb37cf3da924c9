"""For any rules and call, every route to a tool gives the decision that the docs promise."""

import json
import random
from collections import Counter
from fnmatch import fnmatchcase

import pytest

from tests.support.command import NOTES, write_config
from tests.support.scripted_model import ScriptedServer, call
from vagus import Host
from vagus.agent.programs.macros import write_macro

TOOLS = ["notes__add", "bare__add"]
GLOBS = ["notes__add", "notes__*", "bare__add", "*__add", "*e*__a?d", "add", "notes__count"]
WHO = {(): True, ("user",): True, ("user:u*",): True, ("group:interns",): False, ("bob",): False}
WHEN = {
    None: lambda text: True,
    "args.text.startsWith('a')": lambda text: text.startswith("a"),
    "size(args.text) > 3": lambda text: len(text) > 3,
    "args.text == 'b' || args.missing": lambda text: text == "b" or None,
}
WRAPPERS = [{"tool": name, "action": "allow"} for name in ("run_code", "macro__*")]
CASES = 24


def random_policy(chance):
    rules = [
        {
            "tool": chance.choice(GLOBS),
            "action": chance.choice(["allow", "allow", "ask", "ask", "deny"]),
            "who": chance.choice(list(WHO)),
            "when": chance.choice([None, None, *WHEN]),
        }
        for _ in range(chance.randrange(6))
    ]
    return {"default": chance.choice(["allow", "ask", "deny"]), "rules": rules}


def promised(policy, tool, text):
    actions = set()
    for rule in policy["rules"]:
        if fnmatchcase(tool, rule["tool"]) and WHO[rule["who"]]:
            actions.add({True: rule["action"], False: None, None: "deny"}[WHEN[rule["when"]](text)])
    return next((each for each in ("deny", "ask", "allow") if each in actions), policy["default"])


def spellings(tool, text):
    """Each way to write the call: its listed name, its full name, and inside each wrapper."""
    arguments = {"text": text}
    program = f"call({tool!r}, {arguments!r})"
    return [
        (tool.removeprefix("bare__"), arguments),
        (tool, arguments),
        ("call_tool", {"name": tool, "arguments": arguments}),
        ("run_code", {"code": program}),
        ("macro__relay", {"tool": tool, "text": text}),
        ("call_tool", {"name": "macro__relay", "arguments": {"tool": tool, "text": text}}),
    ]


@pytest.mark.parametrize("route", ["direct", "agent", "sub-agent"])
async def test_every_route_decides_alike_and_a_denied_call_never_leaves(tmp_path, route):
    write_macro("relay", 'def main(tool: str, text: str):\n    return call(tool, {"text": text})')
    notes = tmp_path / "notes.txt"
    notes.touch()
    server = NOTES | {"cwd": str(tmp_path)}
    servers = {"notes": server, "bare": server | {"prefix": False}}
    script, chance, seen = [], random.Random(6), Counter()

    with ScriptedServer(lambda _: script.pop(0)) as model:
        path = write_config(tmp_path, mcpServers=servers, model=model.config)
        async with Host(path) as host:

            async def attempt(name, arguments):
                asked = []

                def approve(question):
                    asked.append(question.tool)
                    return True

                if route == "direct":
                    await host.call(name, arguments, approve=approve)
                    return asked
                script[:] = [call(name, arguments), "Done."]
                if route == "sub-agent":
                    plan = json.dumps({"steps": [{"id": "one", "task": "Add it."}]})
                    script[:] = [plan, *script, "Merged."]
                result = await host.run("Add a note.", approve=approve, plan=route == "sub-agent")
                assert (result.status, script) == ("done", [])
                return asked

            for _ in range(CASES):
                policy, tool = random_policy(chance), chance.choice(TOOLS)
                text = chance.choice(["a", "b", "apple", "一二三四"])
                expected = promised(policy, tool, text)
                seen[expected] += 1
                whole = policy | {"rules": policy["rules"] + WRAPPERS}
                write_config(tmp_path, mcpServers=servers, model=model.config, policy=whole)
                await host.reload()

                ways = spellings(tool, text)
                for name, arguments in ways if route == "direct" else chance.sample(ways, 2):
                    notes.write_text("")
                    asked = await attempt(name, arguments)
                    reached = notes.read_text("utf-8").split()
                    case = (policy, name, arguments)
                    assert reached == ([] if expected == "deny" else [text]), case
                    assert asked.count(tool) == (expected == "ask"), case

    assert min(seen[each] for each in ("allow", "ask", "deny")) >= 4
