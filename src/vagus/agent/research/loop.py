"""Outline, search, reflect, search again, write. Run again, it passes over what is done."""

import re
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from vagus.agent import plans
from vagus.agent.agent import NO_TOOLS, Agent
from vagus.agent.calls import call_once
from vagus.agent.loop import ask_agent, json_answer
from vagus.agent.plan_executor import PlanExecutor
from vagus.agent.planner import run_step
from vagus.agent.research import prompts
from vagus.agent.research.citations import checked_report
from vagus.agent.research.evidence import Passage, best, numbered, passages_of
from vagus.agent.research.excerpts import excerpts
from vagus.agent.run_context import AgentFailed, gather_all
from vagus.agent.state import CallState
from vagus.config.servers import Builtin
from vagus.config.settings import Config
from vagus.events import PlanStep, Reply
from vagus.hub.filtered import is_hidden
from vagus.protocol.result import Json

MAX_TOOLS = 30
HITS = 5

_LOOKS_UP = re.compile("search|query|fetch|lookup", re.IGNORECASE)


def knowledge_server(config: Config) -> str | None:
    for name, server in config.servers.items():
        if isinstance(server.endpoint, Builtin) and server.endpoint.name == "knowledge":
            return name
    return None


async def research(agent: Agent) -> str:
    if isinstance(last := agent.thread.history[-1], Reply):
        return last.text
    capabilities = (await agent.model()).capabilities
    inquiry = (_SmallInquiry if capabilities.small else _Inquiry)(
        agent, capabilities.context_tokens
    )
    return agent.post(Reply(await inquiry.report())).text


class _Inquiry:
    _role = prompts.ROLE
    _most_questions = 4  # in each round
    _hits = HITS

    def __init__(self, agent: Agent, context_tokens: int) -> None:
        self._agent = agent
        self._run = agent.run
        self._room = min(context_tokens // 3, 30_000)  # tokens of evidence in one request
        self._team = PlanExecutor(agent, run_step)
        self._question = agent.thread.goal()

    async def report(self) -> str:
        executor = self._team
        await self._search("0", self._question)
        outline = await self._think("outline", _listed(self._evidence()), outline=True)
        known = outline.get("known")
        if not executor.plan.version:
            # A model that wants nothing may have guessed, so what it claims to know is looked up.
            check = {"question": known or self._question, "source": "any"}
            await self._add(outline["questions"] or [check])
        while True:
            await executor.carry_out(self._briefing)
            if executor.plan.version >= self._run.spec.rounds:
                break
            gaps = await self._think(f"gaps{executor.plan.version}", self._notes())
            if (known and gaps.get("known") == known) or not await self._add(gaps["questions"]):
                break
            known = gaps.get("known")
        if not (evidence := self._evidence()):
            raise AgentFailed(
                "Nothing was found. Index documents (vagus index PATH), or add a search tool."
            )
        draft = await self._draft(evidence, outline.get("sections", ()))
        return checked_report(draft, evidence, self._question)

    async def _draft(self, evidence: list[Passage], sections: Sequence[str]) -> str:
        headings = f"Sections: {'; '.join(sections)}" if sections else ""
        message = self._message(_listed(evidence), self._findings(), headings, prompts.WRITE)
        return await ask_agent(self._thinker("report"), message, str)

    async def _think(self, name: str, notes: str, *, outline: bool = False) -> Json:
        """A model that cannot give the shape adds no questions, and the research goes on."""
        try:
            return await self._thought(name, notes, outline=outline)
        except AgentFailed:
            return {"questions": []}

    async def _thought(self, name: str, notes: str, *, outline: bool) -> Json:
        task = prompts.OUTLINE if outline else prompts.REFLECT
        message = self._message(notes, await self._means(), task)
        return await self._ask(name, message, prompts.schema(outline=outline))

    async def _ask(self, name: str, message: str, schema: Json) -> Json:
        text = await ask_agent(self._thinker(name, schema), message, partial(json_answer, schema))
        return msgspec.json.decode(text, type=Json)

    def _thinker(self, name: str, schema: Json | None = None) -> Agent:
        thread = f"{self._team.id}.{name}"
        return self._agent.sub_agent(thread, NO_TOOLS, role=self._role, answer_schema=schema)

    def _message(self, *parts: str) -> str:
        return "\n\n".join([*filter(None, parts), f"Question: {self._question}"])

    async def _add(self, questions: list[Json]) -> bool:
        """Begin a round with those of the questions that are new. False if there are none."""
        earlier = tuple(replace(step, status="done") for step in self._team.plan.steps)
        asked = {step.task.casefold() for step in earlier}
        new = {
            each["question"]: each for each in questions if each["question"].casefold() not in asked
        }
        chosen = enumerate(list(new.values())[: self._most_questions], len(earlier) + 1)
        steps = await gather_all(self._step(f"q{number}", each) for number, each in chosen)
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
        return PlanStep(name, question, tools=tuple(tool["name"] for tool in await self._tools()))

    async def _search(self, name: str, query: str) -> None:
        if server := knowledge_server(self._run.config):
            arguments = {"query": query[:2000], "limit": self._hits}
            await call_once(self._agent, f"{self._team.id}.{name}", f"{server}__search", arguments)

    def _found(self, name: str) -> list[Passage]:
        call = self._run.state.calls.get(f"{self._team.id}.{name}")
        return best([passages_of(call, self._run)], self._room // 2) if call else []

    def _evidence(self) -> list[Passage]:
        newest_first = reversed(self._calls())
        return best((passages_of(call, self._run) for call in newest_first), self._room)

    def _calls(self) -> list[CallState]:
        return [call for call in self._run.state.sent if call.id.startswith(f"{self._team.id}.")]

    def _notes(self) -> str:
        return self._findings()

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
        tables = ", ".join(await self._tables()) or "none"
        return "\n".join([prompts.SOURCES, f"Tables: {tables}", "Tools:", *map(self._line, tools)])

    def _line(self, tool: Json) -> str:
        return plans.tool_line(tool)

    async def _other_tools(self) -> list[Json]:
        server = knowledge_server(self._run.config)
        return [tool for tool in await self._tools() if not tool["name"].startswith(f"{server}__")]

    async def _tables(self) -> list[str]:
        resources = await self._run.hub.resources(self._agent.caller)
        return [each["name"] for each in resources if "tables://schema/" in each["uri"]][:MAX_TOOLS]

    async def _tools(self) -> list[Json]:
        """A profile's tools, or else those that only look things up."""
        hub, caller = self._run.hub, self._agent.caller
        tools = [tool for tool in await hub.tools(caller) if not is_hidden(tool)]
        if not caller.profiles:
            tools = list(filter(_looks_up, tools))
        if len(tools) <= MAX_TOOLS:
            return tools
        ranked = await hub.tool_search.rank(self._question, tools)
        return [tool for tool in tools if tool["name"] in ranked[:MAX_TOOLS]]


class _SmallInquiry(_Inquiry):
    """A small model reads excerpts, each of them once, and has no sub-agent read them first."""

    _role = f"{prompts.ROLE} {prompts.EXAMPLES}"
    _most_questions = 2
    _hits = 3

    async def _draft(self, evidence: list[Passage], sections: Sequence[str]) -> str:
        message = self._message(_listed(evidence), self._findings(), prompts.WRITE_BRIEFLY)
        return prompts.small_draft(await self._ask("report", message, prompts.SMALL_REPORT))

    async def _thought(self, name: str, notes: str, *, outline: bool) -> Json:
        message = self._message(notes, await self._means(), prompts.REFLECT)
        thought = await self._ask(name, message, prompts.SMALL_SCHEMA)
        asked = [{"question": each, "source": thought["source"]} for each in thought["questions"]]
        return thought | {"questions": asked}

    async def _step(self, name: str, wanted: Json) -> PlanStep:
        step = await super()._step(name, wanted)
        return PlanStep(name, step.task, status="done") if self._found(name) else step

    def _evidence(self) -> list[Passage]:
        searches = ((_asked(call), passages_of(call, self._run)) for call in self._calls())
        return best([excerpts(searches)], self._room)

    def _notes(self) -> str:
        return "\n\n".join(filter(None, [_listed(self._evidence()), self._findings()]))

    def _line(self, tool: Json) -> str:
        return str(tool["name"])


def _looks_up(tool: Json) -> bool:
    match tool:
        case {"annotations": {"readOnlyHint": bool(only_reads)}}:
            return only_reads
    return bool(_LOOKS_UP.search(tool["name"]))


def _listed(evidence: Sequence[Passage]) -> str:
    return f"Evidence:\n{numbered(evidence) or 'none yet'}"


def _asked(call: CallState) -> str:
    return str(call.sent.arguments.get("query", "")) if call.sent else ""
