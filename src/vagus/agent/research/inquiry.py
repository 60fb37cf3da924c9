"""Outline, search, reflect, search again, write. Run again, it passes over what is done."""

import re
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from vagus.agent import plans
from vagus.agent.actor import NO_TOOLS, Actor
from vagus.agent.answers import json_answer
from vagus.agent.calls import call_once
from vagus.agent.loop import consult
from vagus.agent.planner import work_on
from vagus.agent.research import prompts
from vagus.agent.research.citations import checked_report
from vagus.agent.research.evidence import Passage, best, numbered, passages_of
from vagus.agent.research.excerpts import excerpts
from vagus.agent.scope import Stuck, side_by_side
from vagus.agent.state import Call
from vagus.agent.team import Team
from vagus.config.servers import Builtin
from vagus.config.settings import Config
from vagus.events import PlanStep, Reply
from vagus.models.model import Abilities
from vagus.protocol.result import Json
from vagus.view import is_hidden

MAX_QUESTIONS = 4  # in each round; half as many for a small model
MAX_TOOLS = 30
HITS = 5
FEW_HITS = 3  # for a small model

_LOOKS_UP = re.compile("search|query|fetch|lookup", re.IGNORECASE)


def knowledge_server(config: Config) -> str | None:
    for name, server in config.servers.items():
        if isinstance(server.endpoint, Builtin) and server.endpoint.name == "knowledge":
            return name
    return None


async def research(actor: Actor) -> str:
    if isinstance(last := actor.thread.history[-1], Reply):
        return last.text
    inquiry = _Inquiry(actor, (await actor.model()).abilities)
    return actor.post(Reply(await inquiry.report())).text


class _Inquiry:
    """A small model reads excerpts, each of them once, and has no sub-agent read them first."""

    def __init__(self, actor: Actor, abilities: Abilities) -> None:
        self._actor = actor
        self._scope = actor.scope
        self._room = min(abilities.context_tokens // 3, 30_000)  # tokens of evidence in one request
        self._small = abilities.small
        self._role = f"{prompts.ROLE} {prompts.EXAMPLES}" if self._small else prompts.ROLE
        self._team = Team(actor, work_on)
        self._question = actor.thread.goal()

    async def report(self) -> str:
        team = self._team
        await self._search("0", self._question)
        outline = await self._think("outline", _listed(self._evidence()), outline=True)
        known = outline.get("known")
        if not team.plan.version:
            # A model that wants nothing may have guessed, so what it claims to know is looked up.
            check = {"question": known or self._question, "source": "any"}
            await self._add(outline["questions"] or [check])
        while True:
            await team.carry_out(self._briefing)
            if team.plan.version >= self._scope.brief.rounds:
                break
            gaps = await self._think(f"gaps{team.plan.version}", self._notes())
            if (known and gaps.get("known") == known) or not await self._add(gaps["questions"]):
                break
            known = gaps.get("known")
        return await self._write(outline.get("sections", ()))

    async def _write(self, sections: Sequence[str]) -> str:
        if not (evidence := self._evidence()):
            raise Stuck(
                "Nothing was found. Index documents (vagus index PATH), or add a search tool."
            )
        task = prompts.WRITE_BRIEFLY if self._small else prompts.WRITE
        headings = f"Sections: {'; '.join(sections)}" if sections else ""
        message = self._message(_listed(evidence), self._findings(), headings, task)
        if self._small:
            draft = prompts.small_draft(await self._ask("report", message, prompts.SMALL_REPORT))
        else:
            draft = await consult(self._thinker("report"), message, str)
        return checked_report(draft, evidence, self._question)

    async def _think(self, name: str, notes: str, *, outline: bool = False) -> Json:
        """A model that cannot give the shape adds no questions, and the research goes on."""
        schema = prompts.SMALL_SCHEMA if self._small else prompts.schema(outline=outline)
        task = prompts.OUTLINE if outline and not self._small else prompts.REFLECT
        try:
            thought = await self._ask(name, self._message(notes, await self._means(), task), schema)
        except Stuck:
            return {"questions": []}
        if self._small:
            source = thought["source"]
            thought["questions"] = [{"question": q, "source": source} for q in thought["questions"]]
        return thought

    async def _ask(self, name: str, message: str, schema: Json) -> Json:
        text = await consult(self._thinker(name, schema), message, partial(json_answer, schema))
        return msgspec.json.decode(text, type=Json)

    def _thinker(self, name: str, schema: Json | None = None) -> Actor:
        thread = f"{self._team.id}.{name}"
        return self._actor.sub_agent(thread, NO_TOOLS, role=self._role, answer_schema=schema)

    def _message(self, *parts: str) -> str:
        return "\n\n".join([*filter(None, parts), f"Question: {self._question}"])

    async def _add(self, questions: list[Json]) -> bool:
        """Begin a round with those of the questions that are new. False if there are none."""
        earlier = tuple(replace(step, status="done") for step in self._team.plan.steps)
        asked = {step.task.casefold() for step in earlier}
        new = {
            each["question"]: each for each in questions if each["question"].casefold() not in asked
        }
        most = MAX_QUESTIONS // 2 if self._small else MAX_QUESTIONS
        chosen = enumerate(list(new.values())[:most], len(earlier) + 1)
        steps = await side_by_side(self._step(f"q{number}", each) for number, each in chosen)
        if steps:
            self._team.show(self._team.plan.version + 1, (*earlier, *steps))
        return bool(steps)

    async def _step(self, name: str, wanted: Json) -> PlanStep:
        """Documents are searched at once."""
        question, source = wanted["question"], wanted["source"]
        tools = await self._other_tools()
        elsewhere = source == "tools" or (source == "tables" and await self._tables())
        if not (elsewhere and tools):
            await self._search(name, question)
        if self._small and self._found(name):
            return PlanStep(name, question, status="done")
        return PlanStep(name, question, tools=tuple(tool["name"] for tool in await self._tools()))

    async def _search(self, name: str, query: str) -> None:
        if server := knowledge_server(self._scope.config):
            arguments = {"query": query[:2000], "limit": FEW_HITS if self._small else HITS}
            await call_once(self._actor, f"{self._team.id}.{name}", f"{server}__search", arguments)

    def _found(self, name: str) -> list[Passage]:
        call = self._scope.state.calls.get(f"{self._team.id}.{name}")
        return best([passages_of(call, self._scope)], self._room // 2) if call else []

    def _evidence(self) -> list[Passage]:
        calls = [call for call in self._scope.state.sent if call.id.startswith(f"{self._team.id}.")]
        if not self._small:
            return best((passages_of(call, self._scope) for call in reversed(calls)), self._room)
        searches = ((_asked(call), passages_of(call, self._scope)) for call in calls)
        return best([excerpts(searches)], self._room)

    def _notes(self) -> str:
        evidence = _listed(self._evidence()) if self._small else ""
        return "\n\n".join(filter(None, [evidence, self._findings()]))

    def _briefing(self, step: PlanStep) -> str:
        found = self._found(step.id)
        passages = f"Passages from the documents:\n{numbered(found)}\n\n" if found else ""
        return f"{passages}{prompts.ANSWER}\n\nYour step: {step.task}"

    def _findings(self) -> str:
        steps = [step for step in self._team.plan.steps if step.result]
        lines = [f"- {step.task}\n  {step.result[:2000]}" for step in steps]
        return "\n".join(["Found so far:", *lines]) if lines else ""

    async def _means(self) -> str:
        """What there is to ask besides the documents."""
        if not (tools := await self._other_tools()):
            return ""
        listed = (tool["name"] if self._small else plans.tool_line(tool) for tool in tools)
        tables = ", ".join(await self._tables()) or "none"
        return "\n".join([prompts.SOURCES, f"Tables: {tables}", "Tools:", *listed])

    async def _other_tools(self) -> list[Json]:
        server = knowledge_server(self._scope.config)
        return [tool for tool in await self._tools() if not tool["name"].startswith(f"{server}__")]

    async def _tables(self) -> list[str]:
        resources = await self._scope.hub.resources(self._actor.caller)
        return [each["name"] for each in resources if "tables://schema/" in each["uri"]][:MAX_TOOLS]

    async def _tools(self) -> list[Json]:
        """A profile's tools, or else those that only look things up."""
        hub, caller = self._scope.hub, self._actor.caller
        tools = [tool for tool in await hub.tools(caller) if not is_hidden(tool)]
        if not caller.profiles:
            tools = list(filter(_looks_up, tools))
        if len(tools) <= MAX_TOOLS:
            return tools
        ranked = await hub.tool_search.rank(self._question, tools)
        return [tool for tool in tools if tool["name"] in ranked[:MAX_TOOLS]]


def _looks_up(tool: Json) -> bool:
    match tool:
        case {"annotations": {"readOnlyHint": bool(only_reads)}}:
            return only_reads
    return bool(_LOOKS_UP.search(tool["name"]))


def _listed(evidence: Sequence[Passage]) -> str:
    return f"Evidence:\n{numbered(evidence) or 'none yet'}"


def _asked(call: Call) -> str:
    return str(call.sent.arguments.get("query", "")) if call.sent else ""
