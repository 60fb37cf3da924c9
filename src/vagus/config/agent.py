"""The `agent` and `profiles` sections."""

from typing import Annotated, Literal

from msgspec import Meta

from vagus.config.model import ModelConfig
from vagus.config.section import Section


class Profile(Section, frozen=True, kw_only=True):
    """The servers, tools, model and instructions for one kind of job."""

    description: str = ""
    servers: tuple[str, ...] | None = None  # None: all of them
    tools: tuple[str, ...] | None = None  # globs over SERVER__NAME
    model: ModelConfig | None = None
    instructions: str = ""


class AgentConfig(Section, frozen=True, kw_only=True):
    instructions: str = ""
    # Requests to the model in one turn: of each agent, and of all the agents of a plan together.
    max_steps: Annotated[int, Meta(ge=1)] = 40
    max_plan_steps: Annotated[int, Meta(ge=1)] = 200
    # For one turn, with all its sub-agents. None: no limit.
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_seconds: Annotated[float, Meta(gt=0)] | None = None
    max_depth: Annotated[int, Meta(ge=1, le=5)] = 2  # of plans within plans
    # Of the context; past it, `auto` turns tool search on.
    tool_share: Annotated[float, Meta(ge=0, le=1)] = 0.1
    code_mode: bool = True
    sampling: Literal["allow", "ask", "deny"] = "ask"
