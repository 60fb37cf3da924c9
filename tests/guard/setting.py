"""Short ways to write offers, callers and configs."""

from pathlib import Path

import msgspec

from vagus.config.policy import Policy
from vagus.config.sections import ClusterConfig
from vagus.config.servers import Builtin, Command, ServerConfig
from vagus.config.settings import Config
from vagus.guard.caller import Caller
from vagus.sources.primitive import primitive_of

AGENT = Caller(route="agent")
DIRECT = Caller()
OPEN = Caller(name="anonymous", route="open")
FOLDER = Path("/project").absolute()


def primitive(
    full_name, kind="tool", *, read_only=False, bundled=False, definition=None, **options
):
    server, _, name = full_name.partition("__")
    endpoint = Builtin(name=server, cwd=".") if bundled else Command(command="none", cwd=".")
    body = {"name": name, "annotations": {"readOnlyHint": read_only}}
    body = {"uri": name} if kind == "resource" else body
    config = ServerConfig(name=server, endpoint=endpoint, **options)
    return primitive_of(config, kind, name, body | (definition or {}))


def rule(action, tool=None, **more):
    return {"action": action, "tool": tool, **more}


def config_of(*rules, folder=None, valkey=None, **policy):
    return Config(
        policy=msgspec.convert({"rules": rules, **policy}, Policy),
        folder_policy=folder and msgspec.convert(folder, Policy),
        folder=FOLDER,
        cluster=ClusterConfig(valkey=valkey),
    )


SEND = primitive("mail__send")


async def action(guard, what=SEND, arguments=None, caller=AGENT, taint=None):
    return (await guard.decide(caller, what, arguments or {}, taint)).action
