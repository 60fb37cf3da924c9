"""The `agent` and `profiles` sections."""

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
    max_steps: int = 40
    tool_share: float = 0.1  # of the context; past it, `auto` turns tool search on
