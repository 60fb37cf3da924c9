"""The `agent` and `profiles` sections."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from vagus.config.model import ModelConfig
from vagus.config.section import Count, Seconds, Section
from vagus.errors import ConfigError


class Profile(Section, frozen=True, kw_only=True):
    """The servers, tools, model and instructions for one kind of job."""

    description: str = ""  # what it is for; the planner chooses by it
    servers: tuple[str, ...] | None = None  # None: all of them
    tools: tuple[str, ...] | None = None  # globs over SERVER__NAME
    model: ModelConfig | None = None  # None: the config's
    instructions: str = ""  # added to the system prompt


def profile_named(name: str, profiles: Mapping[str, Profile]) -> Profile:
    if name not in profiles:
        known = ", ".join(profiles) or "none"
        raise ConfigError(f'There is no profile "{name}". The config has: {known}.')
    return profiles[name]


class AgentConfig(Section, frozen=True, kw_only=True):
    instructions: str = ""  # added to the system prompt of every run
    max_steps: Count = 40  # requests to the model by one agent, in one turn
    max_plan_steps: Count = 200  # requests to the model by all the agents of a plan together
    max_tokens: Count | None = None  # for one turn, with all its sub-agents
    max_seconds: Seconds | None = None  # for one turn, with all its sub-agents
    max_depth: Annotated[int, Meta(ge=1, le=5)] = 2  # of plans within plans
    # The share of the context that tool definitions may take before `auto` turns tool search on.
    tool_share: Annotated[float, Meta(ge=0, le=1)] = 0.1
    code_mode: bool = True  # whether the model has `run_code` and `save_tool`
    sampling: Literal["allow", "ask", "deny"] = "ask"  # when a server asks to use the model
