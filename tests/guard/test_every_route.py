"""For any rules and call, every route to a tool gives the decision that the docs promise."""

import json
import random
from collections import Counter
from fnmatch import fnmatchcase

from tests.support.command import NOTES, write_config
from tests.support.gateway import running
from tests.support.scripted_model import ScriptedServer, call
from vagus.macros.files import write_macro

TOOLS = ["notes__add", "bare__add"]
GLOBS = ["notes__add", "notes__*", "bare__add", "*__add", "*e*__a?d", "add", "notes__count"]
WHO = {(): True, ("u*",): True, ("user:u*",): True, ("group:interns",): False, ("bob",): False}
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


def spellings(tool, text, code):
    """Each way to write the call: its listed name, its full name, and inside each wrapper."""
    arguments = {"text": text}
    program = f"call({tool!r}, {arguments!r})"
    return [
        (tool.removeprefix("bare__"), arguments),
        (tool, arguments),
        ("call_tool", {"name": tool, "arguments": arguments}),
        *([("run_code", {"code": program})] if code else []),  # a gateway does not offer it
        ("macro__relay", {"tool": tool, "text": text}),
        ("call_tool", {"name": "macro__relay", "arguments": {"tool": tool, "text": text}}),
    ]


class Routes:
    """Each makes a call, says yes to every question, and returns the questions as text."""

    def __init__(self, host, script, client):
        self._host, self._script, self._client = host, script, client
        self._asked = []

    def _approve(self, question):
        self._asked.append(question.tool)
        return True

    async def direct(self, name, arguments):
        self._asked = []
        await self._host.call(name, arguments, approve=self._approve)
        return self._asked

    async def agent(self, name, arguments):
        return await self._run([call(name, arguments), "Done."])

    async def sub_agent(self, name, arguments):
        plan = json.dumps({"steps": [{"id": "one", "task": "Add it."}]})
        return await self._run([plan, call(name, arguments), "Done.", "Merged."], plan=True)

    async def gateway(self, name, arguments):
        self._client.asked.clear()
        await self._client.result("tools/call", name=name, arguments=arguments)
        return [each["params"]["message"] for each in self._client.asked]

    async def _run(self, script, **options):
        self._asked, self._script[:] = [], script
        result = await self._host.run("Add a note.", approve=self._approve, **options)
        assert (result.status, self._script) == ("done", [])
        return self._asked


async def test_every_route_decides_alike_and_a_denied_call_never_leaves(tmp_path):
    write_macro("relay", 'def main(tool: str, text: str):\n    return call(tool, {"text": text})')
    notes, server = tmp_path / "notes.txt", NOTES | {"cwd": str(tmp_path)}
    servers = {"notes": server, "bare": server | {"prefix": False}}
    script, chance, seen = [], random.Random(6), Counter()

    with ScriptedServer(lambda _: script.pop(0)) as model:
        config = {"mcpServers": servers, "model": model.config, "gateway": {"auth": "keys"}}
        async with running(write_config(tmp_path, **config)) as served:
            yes = {"action": "accept", "content": {}}
            routes = Routes(served.host, script, await served.keyed("ulla", answer=lambda _: yes))

            for _ in range(CASES):
                policy, tool = random_policy(chance), chance.choice(TOOLS)
                text = chance.choice(["a", "b", "apple", "一二三四"])
                expected = promised(policy, tool, text)
                seen[expected] += 1
                write_config(
                    tmp_path, **config, policy=policy | {"rules": policy["rules"] + WRAPPERS}
                )
                await served.host.reload()

                for route in (routes.direct, routes.agent, routes.sub_agent, routes.gateway):
                    ways = spellings(tool, text, code=route != routes.gateway)
                    for name, arguments in chance.sample(ways, 2):
                        notes.write_text("")
                        asked = await route(name, arguments)
                        reached = notes.read_text("utf-8").split()
                        case = (route.__name__, policy, name, arguments)
                        assert reached == ([] if expected == "deny" else [text]), case
                        assert sum(tool in each for each in asked) == (expected == "ask"), case

    assert min(seen[each] for each in ("allow", "ask", "deny")) >= 4
