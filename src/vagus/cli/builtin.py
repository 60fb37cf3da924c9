"""`vagus builtin`: serve a bundled server on stdio."""

import json
import os
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.common import ConfigFile
from vagus.cli.output import print_table
from vagus.toolbox import SERVERS


def builtin(
    name: Annotated[str | None, Parameter(help="Leave it out to list them.")] = None,
    /,
    *,
    options: Annotated[str | None, Parameter(help="The server's options, as JSON.")] = None,
    config: ConfigFile = None,
) -> None:
    if name is None:
        print_table([(server.name, server.summary) for server in SERVERS.values()])
        return
    if config:
        _apply_config(name, config)
    if options:
        os.environ["VAGUS_OPTIONS"] = options
    from vagus.toolbox.launch import launch

    launch(name)


def _apply_config(name: str, file: ConfigFile) -> None:
    """Pass the server its options from the config, and deny it access to the config files."""
    from vagus.config.loading import load_config
    from vagus.config.servers import Builtin

    config = load_config(file)
    os.environ["VAGUS_PROTECTED"] = json.dumps([str(path) for path in config.files])
    for server in config.servers.values():
        if isinstance(server.endpoint, Builtin) and server.endpoint.name == name:
            os.environ.update(server.endpoint.env)
            os.environ["VAGUS_OPTIONS"] = json.dumps(server.endpoint.options)
            return
