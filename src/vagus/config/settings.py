"""The whole config, after its files have been read and merged."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from vagus.config.hooks import Hooks
from vagus.config.policy import Budget, Limit, Policy, Rule
from vagus.config.records import AuditConfig, Retention
from vagus.config.secrets import Secrets
from vagus.config.sections import (
    AgentConfig,
    ClusterConfig,
    GatewayConfig,
    ModelConfig,
    Profile,
    SchedulesConfig,
    Section,
)
from vagus.config.servers import ServerConfig


class Settings(Section, frozen=True, kw_only=True):
    """The top-level keys of a file, but for its servers."""

    model: ModelConfig = ModelConfig()  # the model for runs: its name, or its settings
    # Whether a model gets `search_tools` and `call_tool` in place of every tool.
    tool_search: Literal["auto", "on", "off"] = "auto"
    embedding_model: str | None = None  # for tool search; None: the default one
    policy: Policy = Policy()  # which calls are allowed, asked about or denied
    agent: AgentConfig = AgentConfig()  # how runs go
    hooks: Hooks = Hooks()  # your commands that check calls and answers
    profiles: dict[str, Profile] = field(default_factory=dict)  # by name, for `--profile`
    gateway: GatewayConfig = GatewayConfig()  # for `vagus serve`
    store: str | None = None  # a database URL; by default, SQLite in the home
    audit: AuditConfig = AuditConfig()  # what the audit log leaves out, and where it is sent
    retention: Retention = Retention()  # how long runs and audit records are kept
    schedules: SchedulesConfig = SchedulesConfig()  # who is told of a scheduled run's trouble
    cluster: ClusterConfig = ClusterConfig()  # the services that several instances share


class StoredSettings(Struct, frozen=True, kw_only=True):
    """What admins have set through the API, by name or id. It is kept in the store."""

    version: int = 0
    servers: dict[str, dict[str, Any]] = {}  # their entries, as in `mcpServers`
    unreadable: dict[str, str] = {}  # servers whose entries cannot be decrypted, with the cause
    rules: dict[str, Rule] = {}
    limits: dict[str, Limit] = {}
    budgets: dict[str, Budget] = {}


class Config(Settings, frozen=True, kw_only=True):
    """The merged settings and servers, with where they came from and any problems found."""

    servers: dict[str, ServerConfig] = field(default_factory=dict)
    stated_model: ModelConfig = ModelConfig()  # in the files, whatever `--model` chose
    folder_policy: Policy | None = None  # a folder's own, which can only tighten `policy`
    stored: StoredSettings = field(default_factory=StoredSettings)
    folder: Path = field(default_factory=Path.cwd)
    folder_trusted: bool = False  # its config, AGENTS.md and skills may be used
    explicit: Path | None = None  # the file named by `--config`
    files: tuple[Path, ...] = ()  # every config and env file that was read or could appear
    digest: str = ""  # a hash of the parsed config files
    disabled: tuple[str, ...] = ()  # servers that are switched off
    broken: dict[str, str] = field(default_factory=dict)  # invalid entries: server name to cause
    warnings: tuple[str, ...] = ()
    secrets: Secrets = field(default_factory=Secrets)
